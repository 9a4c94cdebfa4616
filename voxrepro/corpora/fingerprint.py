"""Hashes of a corpus's files, which are the same for every copy of it."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora import get_format
from voxrepro.corpora.base import NO_OVERRIDES, ColumnOverrides
from voxrepro.corpora.reading import list_corpus_files
from voxrepro.data.audio import AUDIO_SUFFIXES
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.cache import format_file_stamp, get_cache_directory, get_cache_entry_path


def compute_fingerprint(
    format_name: str, corpus_path: Path, columns: ColumnOverrides = NO_OVERRIDES, input_type: InputType = "audio"
) -> str:
    """Return a hash of the relative paths and the content of the corpus's files. Text input leaves out the audio."""
    corpus_path = _resolve_directory(corpus_path)
    if input_type == "text":
        paths = list_local_files(format_name, corpus_path, columns, input_type)
    else:
        paths = _list_files(format_name, corpus_path, columns)
    prefix = f"{get_audio_directory(corpus_path)}{os.sep}"
    # The name of the table itself is left out, and so is the directory of a file that is outside the corpus.
    names = (path.removeprefix(prefix) if path.startswith(prefix) else path.rpartition(os.sep)[2] for path in paths)
    lines = [
        md5 if path == str(corpus_path) else f"{name} {md5}"
        for path, name, md5 in zip(paths, names, hash_files(paths, f"{input_type} {corpus_path}"), strict=True)
    ]
    return hashlib.sha256(os.fsencode("\n".join(sorted(lines)))).hexdigest()


def list_label_files(format_name: str, corpus_path: Path, columns: ColumnOverrides = NO_OVERRIDES) -> list[Path]:
    """Return the corpus's files other than recordings and downloads, in the same order for every copy."""
    return list(map(Path, list_local_files(format_name, corpus_path, columns, "text")))


def list_local_files(format_name: str, corpus_path: Path, columns: ColumnOverrides, input_type: InputType) -> list[str]:
    """Return the absolute paths of the corpus's files other than downloads. Text input leaves out the audio."""
    corpus_path = _resolve_directory(corpus_path)
    if input_type == "text" and get_format(format_name).is_table:
        return [str(corpus_path)]
    download_prefix = f"{get_cache_directory().resolve() / format_name}{os.sep}"
    excluded_suffixes = tuple(AUDIO_SUFFIXES) if input_type == "text" else ()
    paths = map(os.path.normpath, _list_files(format_name, corpus_path, columns))
    return [
        path for path in paths if not (path.startswith(download_prefix) or path.lower().endswith(excluded_suffixes))
    ]


def hash_files(paths: Sequence[str | Path], cache_key: str) -> list[str]:
    """Return each file's MD5. A file is read only if its size or times differ from the last call with `cache_key`."""
    cache_path = get_cache_entry_path("file_hashes", cache_key)
    cached_hashes: dict[str, str] = {}
    with suppress(OSError, ValueError):
        cached_hashes = json.loads(cache_path.read_bytes())
    stamps = [format_file_stamp(path, os.stat(path)) for path in paths]  # noqa: PTH116 (faster than a Path for each)
    hashes = [cached_hashes.get(stamp) or _hash_file(Path(path)) for path, stamp in zip(paths, stamps, strict=True)]
    if (new_hashes := dict(zip(stamps, hashes, strict=True))) != cached_hashes:
        with suppress(OSError):
            write_file_atomically(cache_path, json.dumps(new_hashes), use_fsync=False)
    return hashes


def _hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    except PermissionError:
        return "unreadable"  # the manifest stage reports it


def _resolve_directory(corpus_path: Path) -> Path:
    directory = get_audio_directory(corpus_path).resolve()
    return directory / corpus_path.name if corpus_path.is_file() else directory


def _list_files(format_name: str, corpus_path: Path, columns: ColumnOverrides) -> list[str]:
    return sorted(set(_iterate_regular_files(map(str, list_corpus_files([corpus_path], columns, format_name)))))


def _iterate_regular_files(paths: Iterable[str], expand_directories: bool = True) -> Iterator[str]:
    """Yield each regular file, and with `expand_directories` each directory's direct children that are not hidden."""
    for path in paths:
        try:
            mode = os.stat(path).st_mode  # noqa: PTH116 (constructing a Path for each would take most of the time)
        except (OSError, ValueError):
            continue  # the manifest stage reports the missing file, and restoring it changes the fingerprint
        if stat.S_ISREG(mode):
            yield path
        elif expand_directories and stat.S_ISDIR(mode):
            children = (entry.path for entry in os.scandir(path) if not entry.name.startswith("."))
            yield from _iterate_regular_files(children, expand_directories=False)
