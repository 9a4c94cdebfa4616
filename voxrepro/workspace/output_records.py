"""Which files in a stage's output the stage wrote, or DVC or git restored, and which are the user's."""

import hashlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from voxrepro.config.base import read_yaml
from voxrepro.workspace.dvc_cache import DVCCache
from voxrepro.workspace.layout import STATE_DIRECTORY

# It has a record for each output: the size and mtime of the files that its stage wrote. A record is empty while the
# stage writes, and stays so if the stage is killed.
RECORD_DIRECTORY = STATE_DIRECTORY / "records"

type FileStamps = dict[str, list[int]]  # by the path relative to the output, which is "." if that is a file


@contextmanager
def record_outputs(root: Path, paths: Sequence[Path]) -> Iterator[None]:
    """Record the files that the block writes. DVC records none if the stage fails, or if DVC itself is killed."""
    for path in paths:
        _write_record(root, path, None)
    try:
        yield
    finally:
        for path in paths:
            _write_record(root, path, read_stamps(path))


def read_stamps(output_path: Path) -> FileStamps:
    """Return the size and mtime of each file and symlink in the output, sorted by name as DVC sorts them."""
    paths = [directory / name for directory, _, names in output_path.walk() for name in names]
    if output_path.is_symlink() or not output_path.is_dir():
        paths = [output_path]
    stamps = {}
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            stamps[path.relative_to(output_path).as_posix()] = [status.st_size, status.st_mtime_ns]
    return dict(sorted(stamps.items()))


def read_locked_outputs(lock_paths: Sequence[Path]) -> dict[str, dict[str, Any]]:
    """Return the entry of each output in these dvc.lock files, by its path. They keep those of removed stages."""
    stages = [stage for path in lock_paths for stage in (read_yaml(path) or {}).get("stages", {}).values()]
    voxrepro_stages = [stage for stage in stages if "stages." in str(stage["cmd"])]
    return {output["path"]: output for stage in voxrepro_stages for output in stage.get("outs", [])}


def compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class ForeignFileFinder:
    """Compares outputs with the stages' records, the lock files and DVC's cache."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._cache = DVCCache(root)

    def find_foreign_files(self, output_path: Path, is_cached: bool) -> list[str]:
        """Return the names of the files in the output that neither a stage wrote, nor DVC or git restored."""
        if not (stamps := read_stamps(output_path)):
            return []
        record_path = _get_record_path(self._root, output_path)
        recorded_stamps = _read_record(record_path)
        names = [name for name, stamp in stamps.items() if stamp != (recorded_stamps or {}).get(name)]
        if not names or (not is_cached and names == ["."] and _matches_git_index(output_path)):
            return []
        locked_entry = self._locked_outputs.get(output_path.relative_to(self._root).as_posix())
        if record_path.exists() or locked_entry:  # otherwise its stage has never run here
            restored_names = self._find_restored_files(output_path, list(stamps), (locked_entry or {}).get("md5", ""))
            if not (names := [name for name in names if name not in restored_names]):
                _write_record(self._root, output_path, stamps)  # so that the next check computes no hashes
        return [] if recorded_stamps is None else names

    def _find_restored_files(self, output_path: Path, names: list[str], locked_hash: str) -> set[str]:
        """Return those of `names` that match the version of the output in dvc.lock, or any version in DVC's cache."""
        paths = {name: output_path / name for name in names}
        entries = [{"md5": compute_md5(path), "relpath": name} for name, path in paths.items() if path.is_file()]
        if len(entries) == 1 and names == ["."]:
            output_hash = entries[0]["md5"]
        else:
            output_hash = hashlib.md5(json.dumps(entries).encode(), usedforsecurity=False).hexdigest() + ".dir"
        if output_hash == locked_hash or self._cache.find_file(output_hash):
            return {entry["relpath"] for entry in entries}
        locked_md5s = self._cache.list_directory(locked_hash)
        return {entry["relpath"] for entry in entries if entry["md5"] == locked_md5s.get(entry["relpath"])}

    @cached_property
    def _locked_outputs(self) -> dict[str, dict[str, Any]]:
        return read_locked_outputs([*self._root.glob("dvc.lock"), *self._root.glob("pipelines/**/dvc.lock")])


def _get_record_path(root: Path, output_path: Path) -> Path:
    return root / RECORD_DIRECTORY / "%".join(output_path.relative_to(root).parts)


def _read_record(path: Path) -> FileStamps | None:
    """Return None if the stage is writing or was killed."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError:
        return None


def _write_record(root: Path, output_path: Path, stamps: FileStamps | None) -> None:
    path = _get_record_path(root, output_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("" if stamps is None else json.dumps(stamps))  # a truncated record is that of a killed stage


def _matches_git_index(path: Path) -> bool:
    result = subprocess.run(["git", "cat-file", "--filters", f":./{path.name}"], cwd=path.parent, capture_output=True)
    return result.returncode == 0 and path.is_file() and result.stdout == path.read_bytes()
