"""Whether the tracked metrics are those of the tracked code, settings and data. It needs only the files in git."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dvc.repo import Repo

from voxrepro.corpora.fingerprint import list_label_files
from voxrepro.utils.errors import UserError
from voxrepro.workspace.git import run_git
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import compute_md5
from voxrepro.workspace.pin_file import read_pin
from voxrepro.workspace.pipeline_files import locate_stage


class Change(NamedTuple):
    """A difference between a stage's entry in its dvc.lock and the working tree."""

    stage: str
    subject: str  # a path, with its keys if it is a settings file
    cause: str


class StalenessChecker:
    """Compares each stage's lock entry with the files in git, and with the lock entries of the stages before it."""

    def __init__(self, workspace: Workspace, repository: Repo) -> None:
        self._workspace = workspace
        self._root = Path(repository.root_dir)
        self._index = repository.index
        self._tracked_paths = {self._root / name for name in (run_git(self._root, "ls-files", "-z") or "").split("\0")}
        self._outputs = {Path(output.fs_path): output for output in self._index.outs}
        self._list_stage_changes = cache(lambda stage: list(self._find_stage_changes(stage)))

    def find_changes(self) -> dict[str, list[Change] | None]:
        """Return the changes for each tracked metrics file, or None for one whose stage has no lock entry."""
        return {
            self._format_path(path): self._find_metrics_changes(output) if output.hash_info else None
            for path, output in sorted(self._outputs.items())
            if output.is_metric and path in self._tracked_paths
        }

    def _find_metrics_changes(self, output: Any) -> list[Change]:
        changes = []
        if output.workspace_status():
            path = self._format_path(Path(output.fs_path))
            changes.append(Change(output.stage.addressing, path, "is not what the stage wrote"))
        stages = [output.stage]
        for stage in stages:  # a breadth-first search, which extends the list
            stages += [upstream for upstream in self._index.graph.successors(stage) if upstream not in stages]
        return changes + [change for stage in reversed(stages) for change in self._list_stage_changes(stage)]

    def _find_stage_changes(self, stage: Any) -> Iterator[Change]:
        pipeline_path = Path(stage.path)
        # The check stage reads all of params.yaml, and its output is constant. A stage without `cmd` is a .dvc file.
        if not stage.cmd or pipeline_path == self._root / locate_stage(self._workspace, "check", None)[0]:
            return
        if not any(file.hash_info for file in [*stage.deps, *stage.outs]):
            yield Change(stage.addressing, self._format_path(pipeline_path.with_suffix(".lock")), "has no entry for it")
            return
        if stage.changed_stage():
            yield Change(stage.addressing, self._format_path(pipeline_path), "has another command")
        for dependency in stage.deps:
            if dependency.is_in_repo and (subject := self._describe_changed_dependency(dependency)):
                yield Change(stage.addressing, subject, "has changed")
        if stage.name == "fetch":
            for path in self._list_unpinned_label_files(pipeline_path.parent.name):
                yield Change(stage.addressing, self._format_path(path), "differs from the pinned labels")

    def _describe_changed_dependency(self, dependency: Any) -> str | None:
        path = Path(dependency.fs_path)
        name = self._format_path(path)
        if path not in self._tracked_paths:
            if output := self._outputs.get(path):
                return name if dependency.hash_info != output.hash_info else None
            # A lock entry has no hashes of the files in a directory, so the score stage depends on whole directories.
            if not self._outputs.keys().isdisjoint(path.parents) or self._is_ignored(name):
                return None
        for status in dependency.workspace_status().values():
            return f"{name}: {', '.join(map(str, status))}" if isinstance(status, dict) else name
        return None

    def _list_unpinned_label_files(self, corpus_name: str) -> list[Path]:
        """Return the corpus's label files that git tracks, and that were edited after they were pinned."""
        if corpus_name not in self._workspace.corpus_entries:
            return []
        corpus = self._workspace.get_corpus(corpus_name)
        pin = read_pin(self._workspace, corpus)
        if not (pin and pin.label_files):
            return []
        paths = []
        for format_name, source_path in corpus.list_sources():
            with suppress(UserError, OSError):  # git tracks only a part of the corpus, or none of it
                paths += [path.absolute() for path in list_label_files(format_name, source_path, corpus.entry.columns)]
        return [path for path in paths if path in self._tracked_paths and compute_md5(path) not in pin.label_files]

    def _is_ignored(self, name: str) -> bool:
        return run_git(self._root, "check-ignore", "--quiet", "--", name) is not None

    def _format_path(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()
