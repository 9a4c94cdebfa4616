"""A recipe's stored run at one revision: its predictions, its data and its settings."""

import json
import math
import zlib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from voxrepro.config.recipe import OVERRIDDEN_SECTIONS, TargetType
from voxrepro.corpora import get_format
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import SPLITS, Utterance, read_manifest
from voxrepro.data.prepared_corpus import FACTS_FILE, GLM_FILE
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.evaluation.run_results import SplitResults
from voxrepro.evaluation.utterance_stats import UtteranceStats
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.task import Task
from voxrepro.utils.errors import UserError
from voxrepro.workspace.comparison.run_locks import RunLocks
from voxrepro.workspace.git import run_git
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import compute_md5
from voxrepro.workspace.params import CORPUS_ROLES, NONE, flatten_settings
from voxrepro.workspace.revision_files import WORKING_TREE, Revision, get_manifest_path

_SETTINGS_STAGES = ("tokenizer", "features", "train", "decode")


class Run:
    """A finished run. Reading one that is stale raises a `UserError`."""

    def __init__(self, name: str, revision: Revision, recipe_name: str) -> None:
        self.name = name
        self.recipe_name = recipe_name
        self._revision = revision
        self._entry = revision.get_recipe_entry(recipe_name)
        self._params = revision.read_yaml("params.yaml")
        self._preset = revision.read_yaml(f"params/{self._entry['preset']}/{recipe_name}.yaml")
        self.corpus_name: str = self._entry["corpus"]
        self.seed: int = self._params["seed"]
        stats_path = _get_stats_path(recipe_name)
        self._locks = RunLocks(revision, recipe_name, stats_path)
        if cause := self._locks.find_stale_cause():
            raise self._create_stale_error(cause)
        self.stats = read_versioned_json(
            self._fetch_file(stats_path) or revision.require_file(stats_path, recipe_name), UtteranceStats
        )
        self._manifest_paths = {split: self._fetch_file(get_manifest_path(self.corpus_name, split)) for split in SPLITS}

    @property
    def target(self) -> TargetType:
        return "semantics" if self._preset.get("then") else self._preset["data"]["target"]

    @cached_property
    def training_data_hash(self) -> str | None:
        locked_hash = self._locks.md5_by_path.get(get_manifest_path(self.corpus_name, "train"))
        path = self._manifest_paths["train"]
        return locked_hash or (compute_md5(path) if path else None)

    @property
    def code_hash(self) -> str:
        return f"{zlib.crc32(json.dumps(self._locks.code_hashes, sort_keys=True).encode()):08x}"

    def read_split(self, split: str) -> list[Utterance] | None:
        """Return None if the manifest is unavailable, as that of a licensed corpus is in a teammate's clone."""
        path = self._manifest_paths[split]
        return read_manifest(path) if path else None

    def read_results(self, split: str) -> SplitResults | None:
        name = "predictions" if split == "test" else f"more_predictions/{split}"
        path = self._fetch_file(f"results/{self.recipe_name}/{name}.jsonl")
        if not path or not (utterances := self.read_split(split)):
            return None
        # A record's first key is the id key, which released manifests do not store.
        id_key = next(iter(json.loads(path.read_bytes().partition(b"\n")[0] or "{}")), "id")
        return SplitResults.read_file(path, utterances, id_key)

    def create_task(self, references: Sequence[Utterance]) -> Task:
        directory = f"data/corpora/{self.corpus_name}/manifests"
        facts_path = self._fetch_file(f"{directory}/{FACTS_FILE}")
        facts = read_versioned_json(facts_path, CorpusFacts) if facts_path else CorpusFacts()
        if "is_benchmark" not in facts.model_fields_set:  # an earlier version wrote it, or none
            corpora = self._params["corpora"]
            facts = get_format((corpora["generated"] | corpora["external"])[self.corpus_name]["format"]).facts
        return create_task(self.target, facts, self._fetch_file(f"{directory}/{GLM_FILE}"), references)

    def read_effective_settings(self) -> dict[str, Any] | None:
        """Return the settings with their defaults, as the stages read them, or None if the run did not store them."""
        settings: dict[str, Any] = {}
        for stage in (*_SETTINGS_STAGES, *(["language_model"] if self._preset.get("language_model") else [])):
            if not (path := self._fetch_file(f"data/recipes/{self.recipe_name}/settings/{stage}.json")):
                return None
            settings |= json.loads(path.read_bytes())
        return self._describe_settings(settings)

    def read_preset_settings(self) -> dict[str, Any]:
        """Return the settings that the preset states, with the overrides of params.yaml."""
        overrides = {f"{section}.{key}": self._params.get(key) for key, section in OVERRIDDEN_SECTIONS.items()}
        active_overrides = {key: value for key, value in overrides.items() if value is not None}
        return self._describe_settings(self._preset) | active_overrides

    def get_label_recency(self) -> tuple[float, int]:
        """Return a sort key: the time and the ancestor count of the commit that last wrote the run's manifests."""
        root = self._revision.root
        lock_paths = [f"pipelines/corpora/{self.corpus_name}/dvc.lock", "pipelines/corpora/dvc.lock"]
        if not self._revision.commit and run_git(root, "status", "--porcelain", "--", *lock_paths):
            return math.inf, 0
        line = run_git(root, "log", "-1", "--format=%ct %H", self._revision.commit or "HEAD", "--", *lock_paths)
        if not line:
            return 0, 0
        timestamp, commit = line.split()
        return int(timestamp), int(run_git(root, "rev-list", "--count", commit) or 0)

    def _describe_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        roles = {role: name for role in (*CORPUS_ROLES, "text_recipe") if (name := self._entry.get(role, NONE)) != NONE}
        values = flatten_settings(roles | settings)
        return {
            key: value
            for key, value in values.items()
            if value is not None and key != "seed" and not key.startswith("report.")
        }

    def _fetch_file(self, path: str) -> Path | None:
        local_path = self._revision.fetch_file(path)
        locked_hash = self._locks.md5_by_path.get(path)
        if local_path and locked_hash and compute_md5(local_path) != locked_hash:
            raise self._create_stale_error(f"{path} is not the version that its dvc.lock records")
        return local_path

    def _create_stale_error(self, cause: str) -> UserError:
        recipe = self.recipe_name
        remedy = f"Run it again: dvc exp run {recipe}"
        if not self._revision.commit:
            remedy = f"Run dvc repro {recipe}, or name a revision that has the run, as in HEAD:{recipe}."
        return UserError(
            f"{self.name} is stale: {cause}, and {recipe} has not finished since, so its stored scores are those of an "
            f"earlier run. {remedy}"
        )


def load_runs(workspace: Workspace, names: Sequence[str]) -> list[Run]:
    """Return the run of each RECIPE, REVISION or REVISION:RECIPE. A bare revision has the first recipe named."""

    @cache
    def open_revision(name: str) -> Revision:
        return Revision(workspace.root, name or WORKING_TREE)

    specifiers = [("", name) if name in workspace.params.recipes else name.partition(":")[::2] for name in names]
    named_recipes = [recipe for _, recipe in specifiers if recipe]
    default_recipe = named_recipes[0] if named_recipes else _find_scored_recipe(open_revision(specifiers[0][0]))
    return [
        Run(name, open_revision(revision), recipe or default_recipe)
        for name, (revision, recipe) in zip(names, specifiers, strict=True)
    ]


def _find_scored_recipe(revision: Revision) -> str:
    """Return the only recipe that has scores, or else the only one that has run, or else the only one in use."""
    recipes: list[str] = list(revision.read_yaml("params.yaml").get("recipes", {}))
    candidates = [recipe for recipe in recipes if revision.fetch_file(_get_stats_path(recipe))]
    candidates = (
        candidates or [name for name in recipes if revision.fetch_file(f"pipelines/{name}/dvc.lock")] or recipes
    )
    if len(candidates) != 1:
        name = revision.name
        raise UserError(
            f"'{name}' does not specify a recipe. Write {name}:RECIPE, with one of: {', '.join(candidates)}"
        )
    return candidates[0]


def _get_stats_path(recipe_name: str) -> str:
    return f"results/{recipe_name}/tallies.json"
