"""Read access to the outputs of the `manifest` stage, for one corpus and for all corpora of a recipe."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from voxrepro.config.recipe import DataConfig
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance, read_manifest
from voxrepro.data.selection import select_utterances
from voxrepro.data.text_files import read_text
from voxrepro.data.versioned_json import read_versioned_json

FACTS_FILE = "corpus.json"
LM_TEXT_FILE = "further.txt"  # a header line, then sentences that have no recording
STM_FILE = "test.stm"  # this and the GLM exist only with Hub5 scoring
GLM_FILE = "test.glm"


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus whose manifests have been written: the paths of its source and of its manifests."""

    name: str
    source_path: Path  # the corpus's directory, its table, or a single recording
    manifest_directory: Path

    @property
    def audio_directory(self) -> Path:
        return get_audio_directory(self.source_path)

    @cached_property
    def facts(self) -> CorpusFacts:
        return read_versioned_json(self.manifest_directory / FACTS_FILE, CorpusFacts)

    def get_manifest_path(self, split: str) -> Path:
        return self.manifest_directory / f"{split}.parquet"

    def read_split(self, split: str) -> list[Utterance]:
        return read_manifest(self.get_manifest_path(split))


@dataclass(frozen=True)
class RecipeData:
    """The speech corpus of a recipe, its `data` settings, and its optional noise and impulse response corpora."""

    config: DataConfig
    corpus: PreparedCorpus
    noise: PreparedCorpus | None = None
    rooms: PreparedCorpus | None = None
    test_noise: PreparedCorpus | None = None

    def load_utterances(self, split: str) -> list[Utterance]:
        return select_utterances(self.corpus.read_split(split), self.config, self.corpus.facts, self.corpus.name)

    def load_lm_texts(self) -> list[str]:
        """Return the corpus's sentences that have no recording, if the target is text."""
        if self.config.target != "text":
            return []
        return read_text(self.corpus.manifest_directory / LM_TEXT_FILE).splitlines()[1:]


def get_audio_directory(source_path: Path) -> Path:
    """Return the directory that the audio paths of a manifest are relative to."""
    return source_path.parent if source_path.is_file() else source_path
