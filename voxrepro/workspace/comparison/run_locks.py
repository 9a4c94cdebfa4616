"""What the dvc.lock files record about a run, and whether that is the state of its revision.

A failed or skipped stage keeps its earlier lock entry and outputs, so a revision can hold another one's scores.
"""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from voxrepro.workspace.git import run_git
from voxrepro.workspace.layout import STATE_DIRECTORY
from voxrepro.workspace.params import NONE
from voxrepro.workspace.revision_files import Revision

_RELEASED_LOCK_PATH = "pipelines/recipes/dvc.lock"  # voxrepro 0.1 has one for all recipes
_NON_CODE_PREFIXES = ("data/", "models/", "results/", "metrics/", "params/", "params.yaml", "pipelines/")


class RunLocks:
    """The lock entries of the stage that wrote `output_path`, and of its ancestors."""

    def __init__(self, revision: Revision, recipe_name: str, output_path: str) -> None:
        self._revision = revision
        recipe_entry = revision.get_recipe_entry(recipe_name)
        directories = (recipe_name, recipe_entry.get("text_recipe", NONE), f"corpora/{recipe_entry['corpus']}")
        lock_paths = [*(f"pipelines/{name}/dvc.lock" for name in directories if name != NONE), _RELEASED_LOCK_PATH]
        producers = {
            output["path"]: ((lock_path, key), entry)
            for lock_path in reversed(lock_paths)
            for key, entry in revision.read_yaml(lock_path).get("stages", {}).items()
            for output in entry.get("outs", [])
        }
        self._entries: dict[tuple[str, str], dict[str, Any]] = {}  # by lock file and stage name
        pending_paths = [output_path]
        while pending_paths:
            path = PurePosixPath(pending_paths.pop())
            for location, entry in filter(None, (producers.get(str(parent)) for parent in (path, *path.parents))):
                if location not in self._entries:
                    self._entries[location] = entry
                    pending_paths += [dependency["path"] for dependency in entry.get("deps", [])]
        self._hashes = [
            (file["path"], file.get("md5"))
            for entry in self._entries.values()
            for file in entry.get("deps", []) + entry.get("outs", [])
            if not file["path"].startswith(STATE_DIRECTORY.as_posix())
        ]
        self.md5_by_path = dict(self._hashes)

    @property
    def code_hashes(self) -> dict[str, str | None]:
        """The hashes of the code that trained and decoded, or of the file that pins its version."""
        entries = [entry for (_, name), entry in self._entries.items() if name.partition("@")[0] in ("train", "decode")]
        return {path: self.md5_by_path[path] for entry in entries for path in _list_code_paths(entry)}

    def find_stale_cause(self) -> str | None:
        """Return what changed after a stage of the run last finished, if anything did."""
        for path, md5 in self._hashes:
            if md5 != self.md5_by_path[path]:
                return f"its stages ran on different versions of {path}"
        return self._find_changed_setting() or self._find_changed_source()

    def _find_changed_setting(self) -> str | None:
        for (_, stage_name), entry in self._entries.items():
            for path, locked_values in entry.get("params", {}).items():
                values = self._revision.read_yaml(path)
                is_whole_file = stage_name == "settings" and path != "params.yaml"
                for key in locked_values | (values if is_whole_file else {}):
                    if _get_nested_value(values, key) != locked_values.get(key):
                        return f"{key} in {path} has changed"
        return None

    def _find_changed_source(self) -> str | None:
        """Look for code or a pin that an experiment or the working tree changes, with its baseline's lock file."""
        root = self._revision.root
        commit = self._revision.commit
        if commit and run_git(root, "for-each-ref", "--contains", commit, "refs/heads", "refs/tags", "refs/remotes"):
            return None
        commits = [f"{commit}^", commit] if commit else ["HEAD"]
        source_paths: dict[str, list[str]] = defaultdict(list)  # by lock file
        for (lock_path, _), entry in self._entries.items():
            source_paths[lock_path] += [*_list_code_paths(entry), lock_path.replace("dvc.lock", "pin.yaml")]
        for lock_path, paths in source_paths.items():
            changes = run_git(root, "diff", "--name-only", "--relative", *commits, "--", lock_path, *paths) or ""
            if changes and lock_path not in changes.split() and run_git(root, "ls-tree", commits[0], "--", lock_path):
                return f"{changes.splitlines()[0]} has changed"
        return None


def _list_code_paths(entry: dict[str, Any]) -> list[str]:
    return [file["path"] for file in entry.get("deps", []) if not file["path"].startswith(_NON_CODE_PREFIXES)]


def _get_nested_value(values: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        values = values.get(key) if isinstance(values, dict) else None
    return values
