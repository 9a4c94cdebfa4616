"""Paths of recordings: audio files, and rows of Parquet files, such as `train.parquet#column=audio&row=3`."""

import os
import re
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote, unquote

_PARQUET_CELL_PATTERN = re.compile(r"(?P<name>.+)#column=(?P<column>[^&]*)&row=(?P<row_index>\d+)")


def format_parquet_audio_path(parquet_path: str, column: str, row_index: int) -> str:
    """Return the `audio` value of a recording embedded in a Parquet file. `row_index` is zero-based."""
    return f"{parquet_path}#column={quote(column, safe='')}&row={row_index}"


def parse_parquet_audio_path(path: Path) -> tuple[Path, str, int] | None:
    """Return the Parquet file, the column and the row index, or None if `path` is not of an embedded recording."""
    match = _PARQUET_CELL_PATTERN.fullmatch(path.name)
    return (path.with_name(match["name"]), unquote(match["column"]), int(match["row_index"])) if match else None


def resolve_audio_file(path: Path) -> Path:
    """Return the file that contains the recording at `path`, as it is spelled on disk. It need not exist.

    A name matches in any Unicode normalization form: macOS stores NFD, and a table usually has NFC.
    """
    cell = parse_parquet_audio_path(path)
    return _resolve_unicode_form(cell[0] if cell else path)


def _resolve_unicode_form(path: Path) -> Path:
    if str(path).isascii() or os.path.lexists(path):
        return path
    directory = _resolve_unicode_form(path.parent)
    if os.path.lexists(directory / path.name):
        return directory / path.name
    try:
        name = _list_names_by_form(directory, directory.stat().st_mtime_ns).get(normalize("NFC", path.name))
    except (OSError, ValueError):
        return path
    return directory / name if name else path


@lru_cache(maxsize=1024)
def _list_names_by_form(directory: Path, modification_time: int) -> dict[str, str]:
    """Return the directory's non-ASCII names by their NFC form. `modification_time` only invalidates the memo."""
    return {normalize("NFC", name): name for name in sorted(os.listdir(directory)) if not name.isascii()}  # noqa: PTH208
