"""Lookup of a layout's listings, and of the recordings that they name."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from voxrepro.corpora.delimited_text import HEADER_SEARCH_ROW_COUNT
from voxrepro.corpora.file_discovery import walk_files
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table_reader import TableRow, get_table_suffix
from voxrepro.data.audio import AUDIO_SUFFIXES

_CONTAINER_NAMES = ("data", "manifests", "nlu", "save")
_MAX_SEARCH_DEPTH = 3
_MAX_CANDIDATE_COUNT = 1000  # of files to examine before a directory is taken to be in another layout
_PROBED_PATH_COUNT = 20


def find_listings(corpus_path: Path, name_suffixes: tuple[str, ...], is_listing: Callable[[Path], bool]) -> list[Path]:
    """Return the shallowest files that end in one of `name_suffixes` and satisfy `is_listing`, in sorted order.

    The search enters a subdirectory only if it has a split's name, one of `_CONTAINER_NAMES`, or no siblings, so it
    does not descend into a tree of recordings. A file with a listing's suffix and a split in its path is a listing
    whatever its content, so that a malformed one causes an error and not the loss of its split.
    """
    if not corpus_path.is_dir():
        is_match = corpus_path.name.lower().endswith(name_suffixes) and corpus_path.is_file()
        return [corpus_path] if is_match and is_listing(corpus_path) else []
    for entries in iterate_levels(corpus_path):
        names = sorted(entry.path for entry in entries if entry.name.lower().endswith(name_suffixes))
        if suffixes := {get_table_suffix(path) for path in map(Path, names[:_MAX_CANDIDATE_COUNT]) if is_listing(path)}:
            return [
                path
                for path in map(Path, names)
                if is_listing(path) or (get_table_suffix(path) in suffixes and has_split_name(corpus_path, path))
            ]
    return []


def has_split_name(corpus_path: Path, path: Path) -> bool:
    return find_split_name(path.relative_to(corpus_path).parts) is not None


def iterate_levels(corpus_path: Path) -> Iterator[list[os.DirEntry[str]]]:
    """Yield the visible entries at each depth of the search of `find_listings`."""
    directories = [str(corpus_path)]
    for _ in range(_MAX_SEARCH_DEPTH):
        entries = [entry for directory in directories for entry in _list_entries(directory)]
        yield entries
        subdirectories = [entry for entry in entries if entry.is_dir()]
        directories = [
            entry.path
            for entry in subdirectories
            if len(subdirectories) == 1 or entry.name in _CONTAINER_NAMES or find_split_name([entry.name])
        ]


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(directory) if not entry.name.startswith((".", "~$", "__MACOSX"))]
    except OSError:
        return []


def walk_visible_files(corpus_path: Path) -> Iterator[str]:
    """Yield relative paths, without hidden files and the resource forks in an archive from macOS."""
    return (path for path in walk_files(corpus_path) if "/." not in f"/{path}" and "__MACOSX/" not in path)


def sample_recordings(corpus_path: Path) -> Iterator[Path]:
    """Yield the first recordings below `corpus_path`, for detection in a tree of any size."""
    return map(
        corpus_path.joinpath, islice(filter(is_audio_path, walk_visible_files(corpus_path)), _MAX_CANDIDATE_COUNT)
    )


def is_audio_path(path: str) -> bool:
    return path.lower().endswith(AUDIO_SUFFIXES)


def read_head(path: Path, byte_count: int = 2**16) -> str:
    """Return the start of a file for detection, or "" if it is unreadable. ASCII is kept from any usual encoding."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return file.read(byte_count).decode("utf-8-sig", errors="ignore").replace("\0", "")
    except (OSError, EOFError, zlib.error):
        return ""


def read_header_candidates(path: Path) -> list[set[str]]:
    """Return the lower-case cells of each line that could be the header of a delimited file."""
    lines = read_head(path).lower().splitlines()[:HEADER_SEARCH_ROW_COUNT]
    return [{cell.strip('" ') for cell in re.split(r"[,;|\t]", line)} for line in lines]


def list_ancestors(listing_path: Path) -> list[Path]:
    """Return the directory of `listing_path` and those above it, relative to the former."""
    return [Path(*[".."] * depth) for depth in range(len(listing_path.parent.resolve().parts))]


def find_audio_root(rows: Sequence[TableRow], candidates: Iterable[Path]) -> Path | None:
    """Return the candidate under which most of a sample of the rows' relative paths exist; of equals, the first.

    Toolkits resolve these paths against a working directory that the listing does not record. The rows are of one
    listing, and `candidates` are relative to its directory.
    """
    paths = list(dict.fromkeys(row.get_path("audio") for row in rows if row.cells.get("audio")))
    paths = [path for path in paths if not path.startswith("/")]
    paths = paths[:: len(paths) // _PROBED_PATH_COUNT + 1]
    file_counts = {
        root: sum(os.path.isfile(f"{rows[0].table_path.parent}/{root}/{path}") for path in paths)  # noqa: PTH113
        for root in candidates
    }
    return max(file_counts, key=file_counts.__getitem__) if any(file_counts.values()) else None


def resolve_audio_paths(rows: Sequence[TableRow], candidates: Sequence[Path]) -> list[TableRow]:
    """Return the rows with `audio` relative to their listing. If no recording exists, the first candidate is used."""
    root = find_audio_root(rows, candidates) or candidates[0]
    return [
        update_cells(row, audio=(root / row.get_path("audio")).as_posix()) if row.cells.get("audio") else row
        for row in rows
    ]


def update_cells(row: TableRow, **cells: str) -> TableRow:
    return replace(row, cells=row.cells | cells)
