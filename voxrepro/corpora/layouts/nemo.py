"""NeMo's manifests: JSON Lines with `audio_filepath`, usually in files named *.json."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import RootModel

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.table import convert_records
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_json_lines

_KEY_PATTERN = re.compile(r'"audio_file(path|name)"\s*:')


def find_listings(corpus_path: Path) -> list[Path]:
    return discovery.find_listings(
        corpus_path, (".json", ".jsonl", ".manifest"), lambda path: bool(_KEY_PATTERN.search(discovery.read_head(path)))
    )


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    """Return the rows. The entries of a recording that has several are segments, even without an `offset`."""
    records = [(number, line.root) for number, line in read_json_lines(listing_path, RootModel[dict[str, Any]])]
    entry_counts = Counter(_get_audio_path(record) for _, record in records)
    for _, record in records:
        if record.get("offset") is None and entry_counts[_get_audio_path(record)] > 1:
            record["offset"] = 0
        if record.get("duration") == 0:  # 0 means until the end of the file
            del record["duration"]
    rows = convert_records(listing_path, records, columns)
    return discovery.resolve_audio_paths(rows, discovery.list_ancestors(listing_path))


def _get_audio_path(record: dict[str, Any]) -> str:
    return str(record.get("audio_filepath") or record.get("audio_filename"))


FORMAT = create_layout("a NeMo manifest", find_listings, read_listing)
