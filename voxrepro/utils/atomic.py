"""Atomic file writes: a reader sees the old content or the complete new content."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_file_atomically(path: Path, use_fsync: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    With `use_fsync` the file survives a power failure, which is slow for thousands of files.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        yield temporary_path
        if use_fsync:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: str | bytes, use_fsync: bool = True) -> None:
    with replace_file_atomically(path, use_fsync) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
