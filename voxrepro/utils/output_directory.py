"""A directory of a command's results, in which the command replaces only the files that it wrote itself."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError

RECORD_FILE = ".voxrepro-outputs.json"  # the name and the SHA-256 of each file that was written


def validate_output_directory(directory: Path, names: Iterable[str]) -> None:
    """Raise UserError if writing `names` in `directory` would replace a file that is not recorded."""
    record = _read_record(directory)
    for name in names:
        path = directory / name
        obstacles = [parent for parent in path.parents if os.path.lexists(parent) and not parent.is_dir()]
        if obstacles or (os.path.lexists(path) and not _is_recorded(directory, name, record)):
            raise _create_conflict_error([*obstacles, path][0])


def publish_outputs(source_directory: Path, directory: Path) -> None:
    """Copy the files of `source_directory` to `directory`, and delete the unedited others of an earlier call."""
    paths = {path.relative_to(source_directory).as_posix(): path for path in source_directory.rglob("*.*")}
    validate_output_directory(directory, paths)
    old_record = _read_record(directory)
    new_record = {(name, _compute_digest(path)) for name, path in paths.items()}
    # Both, so that every file is still recorded if the process is killed.
    write_file_atomically(directory / RECORD_FILE, json.dumps(sorted(old_record | new_record)))
    for name in {name for name, _ in old_record} - paths.keys():
        if (directory / name).resolve().is_relative_to(directory.resolve()) and _is_recorded(
            directory, name, old_record
        ):
            (directory / name).unlink()
    for name, path in paths.items():
        write_file_atomically(directory / name, path.read_bytes())
    write_file_atomically(directory / RECORD_FILE, json.dumps(sorted(new_record)))


def _read_record(directory: Path) -> set[tuple[str, str]]:
    path = directory / RECORD_FILE
    try:
        return {(str(name), digest) for name, digest in json.loads(path.read_bytes())} if path.exists() else set()
    except (ValueError, TypeError):
        raise _create_conflict_error(path) from None


def _is_recorded(directory: Path, name: str, record: set[tuple[str, str]]) -> bool:
    path = directory / name
    return path.is_file() and not path.is_symlink() and (name, _compute_digest(path)) in record


def _compute_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _create_conflict_error(path: Path) -> UserError:
    return UserError(
        f"{path} was not written by this command, or has been edited since, so it is not replaced. Move it, or choose "
        "another output directory."
    )
