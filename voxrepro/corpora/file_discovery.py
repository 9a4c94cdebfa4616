"""Lookup of a corpus's files by name, since the directory layout differs between copies."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_MAX_DEPTH = 10  # in directories below the corpus path


def find_paths(
    corpus_path: Path, subdirectories: Iterable[str], name: str, is_match: Callable[[Path], bool] = Path.is_file
) -> list[Path]:
    """Return each `corpus_path / subdirectory / name` that satisfies `is_match`, in the order of `subdirectories`."""
    return list(filter(is_match, (corpus_path / subdirectory / name for subdirectory in subdirectories)))


def walk_files(corpus_path: Path) -> Iterator[str]:
    """Yield the relative POSIX path of each file. Symbolic links are followed, and hidden directories are skipped."""
    for directory, subdirectories, file_names in os.walk(corpus_path, followlinks=True):
        parts = Path(directory).relative_to(corpus_path).parts
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".") and len(parts) < _MAX_DEPTH]
        yield from ("/".join([*parts, name]) for name in file_names)


def get_depth_key(path: str) -> tuple[int, str]:
    """Return a sort key that orders paths by depth, then by name."""
    return path.count("/"), path
