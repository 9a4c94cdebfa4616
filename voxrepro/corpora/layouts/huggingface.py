"""The layouts of Hugging Face's datasets library: an audiofolder with metadata files, and Parquet shards."""

import re
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import assign_split_cells, create_layout
from voxrepro.corpora.table import read_rows
from voxrepro.corpora.table_reader import TableRow

_METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SHARD_PATTERN = re.compile(r"(.*-\d+-of-\d+.*|\d+)\.parquet")  # the second form is that of the Hub's conversions


def find_listings(corpus_path: Path) -> list[Path]:
    """A single shard is an ordinary table, and so is a metadata.csv without the key `file_name`."""
    if corpus_path.is_file() and corpus_path.name not in _METADATA_NAMES[:2]:
        return []
    return discovery.find_listings(corpus_path, (*_METADATA_NAMES, ".parquet"), _is_listing)


def _is_listing(path: Path) -> bool:
    if path.suffix == ".parquet":
        return path.name in _METADATA_NAMES or bool(_SHARD_PATTERN.fullmatch(path.name))
    if path.name == "metadata.jsonl":
        return '"file_name"' in (head := discovery.read_head(path)) and '"audio":' not in head
    headers = discovery.read_header_candidates(path) if path.name == "metadata.csv" else []
    return any("file_name" in names and "audio" not in names for names in headers)


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    """Return the rows. One metadata file can describe all splits, each in a directory below it."""
    rows = read_rows(listing_path, columns)
    if listing_path.name not in _METADATA_NAMES or any(row.cells.get("split") for row in rows):
        return rows
    paths = [listing_path.parent / row.get_path("audio") for row in rows]
    cells = assign_split_cells(listing_path.parent, paths, uses_file_names=False)
    return [discovery.update_cells(row, **cells[path]) for row, path in zip(rows, paths, strict=True) if path in cells]


FORMAT = create_layout("a Hugging Face dataset", find_listings, read_listing)
