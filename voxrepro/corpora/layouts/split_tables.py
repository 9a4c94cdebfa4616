"""A directory with a table for each split: train.csv, dev.csv and test.csv, or train/labels.csv and so on."""

from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table import read_rows
from voxrepro.corpora.table_reader import TABLE_SUFFIXES, TableRow

_SUFFIXES = tuple(suffix + ending for suffix in TABLE_SUFFIXES if suffix != ".txt" for ending in ("", ".gz"))


def find_listings(corpus_path: Path) -> list[Path]:
    def is_listing(path: Path) -> bool:
        if path.suffix == ".json":  # in a split's directory, each recording may have one with its metadata
            return path != corpus_path and find_split_name([path.name]) is not None
        return discovery.has_split_name(corpus_path, path)

    return discovery.find_listings(corpus_path, _SUFFIXES, is_listing)


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    return discovery.resolve_audio_paths(read_rows(listing_path, columns), discovery.list_ancestors(listing_path))


FORMAT = create_layout("a table for each split", find_listings, read_listing)
