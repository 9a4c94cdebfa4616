"""The per-user cache of downloads, decoded recordings and file listings, shared by all workspaces."""

import hashlib
import mmap
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import platformdirs

from voxrepro.utils.atomic import replace_file_atomically

_MIN_FREE_BYTES = 2**31  # of the cache's disk, below which no entry is added
_unsaved_entries = deque[tuple[Path, mmap.mmap]](maxlen=64)  # the latest entries that the cache could not store


def get_cache_directory() -> Path:
    return Path(os.environ.get("VOXREPRO_CACHE") or platformdirs.user_cache_dir("voxrepro"))


def get_cache_entry_path(subdirectory: str, key: str | Path) -> Path:
    """Return the path, named by a hash of `key`, of an entry in a subdirectory of the cache."""
    return get_cache_directory() / subdirectory / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def format_file_stamp(path: str | Path, status: os.stat_result) -> str:
    """Return a string that changes whenever the file does, without reading its content.

    The ctime detects a replacement that preserves the size and the mtime.
    """
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def map_cache_entry(entry_path: Path, write_content: Callable[[IO[bytes]], object], use_cache: bool) -> mmap.mmap:
    """Return a read-only memory map of an entry, which `write_content` creates if it is absent. It may not be empty.

    Without `use_cache`, or if the cache is read-only or full, a new entry is a temporary file with no name.
    """
    with suppress(OSError, ValueError):  # ValueError: the file is empty
        return _map_path(entry_path)
    if not use_cache:
        return _map_temporary_file(write_content)
    for unsaved_path, content in tuple(_unsaved_entries):
        if unsaved_path == entry_path:
            return content
    with suppress(OSError):
        entry_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # recordings may be private or licensed
        if shutil.disk_usage(entry_path.parent).free >= _MIN_FREE_BYTES:
            return _save_entry(entry_path, write_content)
    content = _map_temporary_file(write_content)
    _unsaved_entries.append((entry_path, content))
    return content


def _save_entry(entry_path: Path, write_content: Callable[[IO[bytes]], object]) -> mmap.mmap:
    from filelock import FileLock  # it imports asyncio

    with FileLock(entry_path.with_name(f"{entry_path.name[:2]}.lock")):  # 256 lock files, not one for each entry
        with suppress(FileNotFoundError, ValueError):
            return _map_path(entry_path)
        with replace_file_atomically(entry_path) as temporary_path, temporary_path.open("wb") as file:
            write_content(file)
        return _map_path(entry_path)


def _map_path(path: Path) -> mmap.mmap:
    with path.open("rb", buffering=0) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _map_temporary_file(write_content: Callable[[IO[bytes]], object]) -> mmap.mmap:
    with tempfile.TemporaryFile() as file:
        write_content(file)
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
