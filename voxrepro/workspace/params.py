"""The schema of params.yaml, which lists the recipes and corpora in use."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from voxrepro.config.base import Config
from voxrepro.config.recipe import InputType, Name, Overrides
from voxrepro.config.synthesis import SynthesisConfig

SAMPLE = "sample"
DOWNLOAD = "download"
NONE = "none"  # the noise, rooms, test noise or text recipe of a recipe that has none
TABLE_FORMAT = "table"
SAMPLE_SUFFIX = "-sample"
GENERATED_SUFFIX = "-generated"  # of the name of a corpus of sentences alone, which its scores carry
CORPUS_ROLES = ("corpus", "noise", "rooms", "test_noise")

Preset = Literal["quick", "full"]
PRESETS: tuple[Preset, ...] = ("quick", "full")


class CorpusEntry(Config):
    """A corpus's format and source."""

    format: str
    input: InputType = "audio"  # as text, a corpus is its sentences alone
    source: str = SAMPLE  # or "download", or a path, which may be relative to the workspace
    more_sources: dict[str, str] = Field(default_factory=dict)  # the format of each further path, by that path
    columns: dict[str, str] = Field(default_factory=dict)  # the tables' own column names, by canonical name
    split_as_speech: bool = False  # a table's texts fall in the splits of their recordings, as a cascade needs
    is_test_set: bool = False  # it has only a test split
    synthesis: SynthesisConfig | None = None  # of the sources that are sentences without recordings

    @model_validator(mode="after")
    def _validate_synthesis(self) -> Self:
        if self.synthesis and self.sources[self.recording_source_count :] != self.synthesis.sentences:
            raise ValueError("synthesis.sentences must be the last of the corpus's sources")
        return self

    @property
    def recording_source_count(self) -> int:
        return len(self.sources) - (len(self.synthesis.sentences) if self.synthesis else 0)

    @property
    def is_generated(self) -> bool:
        """Whether its validation and test splits are generated, as those of a sample or of sentences alone are."""
        return self.source == SAMPLE or not self.recording_source_count

    @property
    def sources(self) -> list[str]:
        return [self.source, *self.more_sources]

    @property
    def is_local(self) -> bool:
        """Whether it is the user's own copy, as opposed to a generated or downloaded one."""
        return self.source not in (SAMPLE, DOWNLOAD, NONE)

    @property
    def group(self) -> str:
        """Its key under `corpora`."""
        return "generated" if self.source == SAMPLE else "external"


class CorpusEntries(Config):
    """The corpora in use, by name."""

    generated: dict[Name, CorpusEntry]
    external: dict[Name, CorpusEntry]

    @model_validator(mode="after")
    def _validate_groups(self) -> Self:
        for group, entries in (("generated", self.generated), ("external", self.external)):
            for name, entry in entries.items():
                if entry.group != group:
                    raise ValueError(f"{group}.{name}: an external corpus has a source, and a generated one has none")
                if name.endswith(SAMPLE_SUFFIX) != (group == "generated"):
                    raise ValueError(f"A name ends in {SAMPLE_SUFFIX} only if the corpus is generated: {name}")
        return self


class RecipeEntry(Config):
    """A recipe's preset, and the names of the corpora and the text recipe that it uses."""

    preset: Preset
    corpus: Name
    noise: Name = NONE
    rooms: Name = NONE
    test_noise: Name = NONE
    text_recipe: Name = NONE
    test_sets: dict[Name, Name] = Field(default_factory=dict)  # the corpus of each further test set, by its label

    @property
    def corpus_names(self) -> list[str]:
        names = [*(getattr(self, role) for role in CORPUS_ROLES), *self.test_sets.values()]
        return [name for name in dict.fromkeys(names) if name != NONE]


class Params(Overrides):
    """The whole of params.yaml."""

    recipes: dict[Name, RecipeEntry]
    corpora: CorpusEntries


def flatten_settings(values: Any, prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested mappings by dotted key."""
    if not isinstance(values, dict):
        return {prefix.removesuffix("."): values}
    return {
        key: leaf for name, value in values.items() for key, leaf in flatten_settings(value, f"{prefix}{name}.").items()
    }
