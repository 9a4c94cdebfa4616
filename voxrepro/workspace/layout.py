"""A workspace, and the paths of each recipe's and corpus's files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, RootModel

from voxrepro.config.base import parse_config, read_yaml
from voxrepro.config.model_files import LANGUAGE_MODEL_DIRECTORY, TEXT_MODEL_DIRECTORY
from voxrepro.config.recipe import RecipeSettings
from voxrepro.data.generated_speech import GENERATED_PREFIX
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import PreparedCorpus, RecipeData
from voxrepro.utils.cache import get_cache_directory
from voxrepro.utils.errors import UserError
from voxrepro.workspace.params import CORPUS_ROLES, DOWNLOAD, NONE, SAMPLE, TABLE_FORMAT, CorpusEntry, Params, Preset

STATE_DIRECTORY = Path("data/.outputs")  # bookkeeping that is local to one copy of the workspace
LOCAL_PATHS_FILE = "corpora.local.yaml"  # untracked: this machine's path for a source in params.yaml

type PendingFiles = Mapping[Path, bytes | None]  # None deletes the file


@dataclass(frozen=True)
class Corpus(PreparedCorpus):
    """A corpus that params.yaml lists."""

    entry: CorpusEntry
    source_paths: tuple[Path, ...]  # on this machine; the first is `source_path`
    pin_path: Path

    @property
    def audio_directory(self) -> Path:
        """That of a table too if the table is absent: with its manifests pulled, a teammate needs only recordings."""
        return self.source_path.parent if self.entry.format == TABLE_FORMAT else super().audio_directory

    @property
    def label_copy_directory(self) -> Path:
        return self.manifest_directory.with_name("labels")

    @property
    def speech_directory(self) -> Path:
        """The directory of the speech that is synthesized from its sentences."""
        return self.manifest_directory.with_name("speech")

    @property
    def directory_link_paths(self) -> list[Path]:
        return [self.get_link_path(f"directory{index}") for index in range(len(self.source_paths))]

    def read_split(self, split: str) -> list[Utterance]:
        """Synthesized audio gets an absolute path, since it is in the workspace and not in `audio_directory`."""
        utterances = super().read_split(split)
        prefix = f"{self.speech_directory.absolute()}{os.sep}"
        for index, utterance in enumerate(utterances if self.entry.synthesis else ()):
            if utterance.audio.startswith(GENERATED_PREFIX):
                utterances[index] = replace(utterance, audio=prefix + utterance.audio.removeprefix(GENERATED_PREFIX))
        return utterances

    def list_sources(self) -> list[tuple[str, Path]]:
        """Return the format and this machine's path of each source."""
        return list(zip([self.entry.format, *self.entry.more_sources.values()], self.source_paths, strict=True))

    def get_link_path(self, name: int | str) -> Path:
        """Return the path of a symlink through which DVC sees a file outside the workspace."""
        return self.manifest_directory.with_name("links") / str(name)


class Workspace:
    """A directory with a params.yaml: a clone, or a thin workspace."""

    def __init__(self, root: Path = Path(), pending_files: PendingFiles | None = None) -> None:
        """With `pending_files`, it is the workspace as it will be once they are written."""
        self.root = root
        self.pending_files = pending_files or {}
        self.params_path = root / "params.yaml"
        if self.read_file(self.params_path) is None:
            raise UserError(f"{root.resolve()} has no params.yaml. Run this at the top of a voxrepro workspace.")
        self.params = parse_config(Params, self.read_yaml(self.params_path), self.params_path)

    @property
    def main_root(self) -> Path:
        """The root of the user's own workspace. A --temp or --queue run works in a copy, under that one's .dvc/tmp.

        DVC_ROOT names any other project only if it was inherited from a stage of that project, and is then ignored.
        """
        dvc_root = Path(os.environ.get("DVC_ROOT", self.root))
        return dvc_root if self.root.resolve().is_relative_to((dvc_root / ".dvc" / "tmp").resolve()) else self.root

    @property
    def corpus_entries(self) -> dict[str, CorpusEntry]:
        return self.params.corpora.generated | self.params.corpora.external

    @cached_property
    def local_paths(self) -> dict[str, str]:
        path = self.main_root / LOCAL_PATHS_FILE
        values = self.read_yaml(path) if self.read_file(path) else None
        return parse_config(RootModel[dict[str, str]], values or {}, path).root

    def resolve_source(self, source: str) -> Path:
        """Return this machine's path for a corpus's path in params.yaml."""
        return self.main_root / Path(self.local_paths.get(source, source)).expanduser()

    def add_pending_files(self, files: PendingFiles) -> "Workspace":
        return Workspace(self.root, {**self.pending_files, **files})

    def read_file(self, path: Path) -> bytes | None:
        if path in self.pending_files:
            return self.pending_files[path]
        return path.read_bytes() if path.is_file() else None

    def read_yaml(self, path: Path) -> Any:
        return read_yaml(path, self.pending_files.get(path))

    def find_files(self, pattern: str) -> list[Path]:
        """Return the files that match a glob pattern relative to the root, with the pending changes."""
        paths = {
            *self.root.glob(pattern),
            *(path for path in self.pending_files if self._matches_pattern(path, pattern)),
        }
        return sorted(path for path in paths if self.pending_files.get(path, b"") is not None)

    def get_corpus(self, name: str) -> Corpus:
        if not (entry := self.corpus_entries.get(name)):
            raise UserError(f"{self.params_path} lists no corpus '{name}'. Run: voxrepro add RECIPE --corpus PATH")
        directory = self.root / "data" / "corpora" / name
        if entry.source == SAMPLE:
            paths = [directory / "source"]
        elif entry.source == DOWNLOAD:
            paths = [get_cache_directory() / entry.format]
        else:
            paths = list(map(self.resolve_source, entry.sources))
        pin_path = self.root / "pipelines" / "corpora" / name / "pin.yaml"
        return Corpus(name, paths[0], directory / "manifests", entry, tuple(paths), pin_path)

    def get_recipe(self, name: str) -> "Recipe":
        if name not in self.params.recipes:
            raise UserError(f"{self.params_path} lists no recipe '{name}'. Run: voxrepro add {name}")
        return Recipe(self, name)

    def get_preset_path(self, name: str, preset: Preset) -> Path:
        return self.root / "params" / preset / f"{name}.yaml"

    def read_preset(self, name: str, preset: Preset) -> RecipeSettings:
        path = self.get_preset_path(name, preset)
        return parse_config(RecipeSettings, self.read_yaml(path), path)

    def _matches_pattern(self, path: Path, pattern: str) -> bool:
        relative_path = path.relative_to(self.root)
        return relative_path.match(pattern) and len(relative_path.parts) == len(Path(pattern).parts)


class Recipe:
    """A recipe in use: its settings with the overrides applied, its corpora, and the paths of its outputs."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace = workspace
        self.name = name
        self.entry = workspace.params.recipes[name]
        self.seed = workspace.params.seed
        self.path = workspace.get_preset_path(name, self.entry.preset)
        overrides = workspace.params.get_active_values()
        self.settings = workspace.read_preset(name, self.entry.preset).apply_overrides(overrides)
        corpus_names = {role: getattr(self.entry, role) for role in CORPUS_ROLES}
        self.corpora = {role: workspace.get_corpus(name) for role, name in corpus_names.items() if name != NONE}
        self.corpus = workspace.get_corpus(self.entry.corpus)
        self.data = RecipeData(self.settings.data, **self.corpora)
        self.test_corpora = {label: workspace.get_corpus(name) for label, name in self.entry.test_sets.items()}
        self.test_sets = {label: RecipeData(self.settings.data, corpus) for label, corpus in self.test_corpora.items()}
        self.all_corpora = [*self.corpora.values(), *self.test_corpora.values()]

        data_directory = workspace.root / "data" / "recipes" / name
        self.settings_directory = data_directory / "settings"
        self.encoder_link_path = data_directory / "encoder"
        self.tokenizer_directory = data_directory / "tokenizer"
        self.transcripts_path = data_directory / "transcripts.json"
        self.features_directory = data_directory / "features"
        self.frontend_directory = self.features_directory / "frontend"
        self.inherited_fingerprints_path = data_directory / "inherited_fingerprints.parquet"
        self.history_path = data_directory / "history.json"
        self.audit_signals_directory = data_directory / "audit_signals"
        self.language_history_path = data_directory / "language_history.json"
        self.model_directory = workspace.root / "models" / name
        self.language_model_directory = self.model_directory / LANGUAGE_MODEL_DIRECTORY
        self.text_model_directory = self.model_directory / TEXT_MODEL_DIRECTORY
        self.metrics_path = workspace.root / "metrics" / f"{name}.json"
        results_directory = workspace.root / "results" / name
        self.curves_directory = results_directory / "curves"
        self.predictions_path = results_directory / "predictions.jsonl"
        self.more_predictions_directory = results_directory / "more_predictions"
        self.test_sets_directory = results_directory / "test_sets"
        self.alignments_directory = results_directory / "alignments"
        self.stats_path = results_directory / "tallies.json"
        self.confusion_path = results_directory / "confusion.json"
        self.audit_path = results_directory / "audit.json"
        self.report_path = results_directory / "report.html"

    @cached_property
    def text_recipe(self) -> "Recipe | None":
        """The recipe that maps a cascade's transcripts to semantics."""
        return None if self.entry.text_recipe == NONE else self.workspace.get_recipe(self.entry.text_recipe)

    @property
    def needs_transcripts(self) -> bool:
        """Whether it learns sentences, and has recordings, which may be labeled with only their semantics."""
        return self.settings.uses_grammar and not self.corpus.entry.is_generated

    @property
    def parts(self) -> list["Recipe"]:
        """The recipes whose networks are in its model: itself, and a cascade's text recipe."""
        return [self, self.text_recipe] if self.text_recipe else [self]

    def get_section[Model: BaseModel](self, key: str, schema: type[Model]) -> Model:
        return parse_config(schema, getattr(self.settings, key), self.path, key)

    def get_predictions_path(self, name: str) -> Path:
        """`name` is test, valid, or a level of test noise, such as 6db."""
        return self.predictions_path if name == "test" else self.more_predictions_directory / f"{name}.jsonl"

    def get_baseline_path(self, split: str) -> Path:
        """Return the path of the predictions of the untuned `frontend.model`."""
        return self.predictions_path.with_name("pretrained") / f"{split}.jsonl"

    def get_test_set_path(self, label: str) -> Path:
        """Return the path of the predictions for a further test set."""
        return self.test_sets_directory / f"{label}.jsonl"

    def find_predictions(self) -> dict[str, Path]:
        noisy_paths = self.more_predictions_directory.glob("*db.jsonl") if self.data.test_noise else []
        return {name: self.get_predictions_path(name) for name in ("test", "valid", *(p.stem for p in noisy_paths))}
