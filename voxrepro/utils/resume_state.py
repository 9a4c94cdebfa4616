"""Directories of resume state. They are outside DVC's outputs, and only an identical run reuses one."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

_LOCK_FILE = ".lock"
_COMPLETION_MARKER = ".voxrepro-done"  # it marks a directory for deletion, and other programs use the name .done


@contextmanager
def lock_directory(directory: Path) -> Iterator[Path]:
    """Create and lock `directory`. A second identical run blocks until the first exits, then resumes from its state."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another process that runs the same job to release the lock on %s", directory)
        lock.acquire()
    try:
        yield directory
    finally:
        lock.release()


@contextmanager
def track_completion(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and mark it as completed on success. It is kept, since DVC has yet to record the result."""
    with lock_directory(directory):
        yield directory
        (directory / _COMPLETION_MARKER).touch()


def discard_completed_directories(parent_directory: Path) -> None:
    discard_directories([marker_path.parent for marker_path in parent_directory.glob(f"*/{_COMPLETION_MARKER}")])


def discard_directories(directories: Iterable[Path]) -> None:
    """Remove each directory that no process has locked."""
    for directory in filter(Path.is_dir, directories):
        with suppress(Timeout), FileLock(directory / _LOCK_FILE, blocking=False):
            shutil.rmtree(directory, ignore_errors=True)
