"""One language of Mozilla's Common Voice: train.tsv, dev.tsv, test.tsv and clips/."""

from dataclasses import replace
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.table import read_rows
from voxrepro.corpora.table_reader import TableRow

_COLUMNS = {"audio": "path", "text": "sentence", "speaker": "client_id"}


def find_listings(corpus_path: Path) -> list[Path]:
    """Return the official splits, or validated.tsv in a release without them. The other lists are not for training."""
    paths = discovery.find_listings(corpus_path, (".tsv",), _is_listing)
    for names in (("train.tsv", "dev.tsv", "test.tsv"), ("validated.tsv",)):
        if selected_paths := [path for path in paths if path.name in names and not _is_header_only(path)]:
            return selected_paths
    return paths


def _is_listing(path: Path) -> bool:
    return any(
        names >= set(_COLUMNS.values()) and "audio" not in names for names in discovery.read_header_candidates(path)
    )


def _is_header_only(path: Path) -> bool:
    """A language with few recordings has such lists."""
    return len(discovery.read_head(path).strip().splitlines()) == 1 and _is_listing(path)


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    columns = {**_COLUMNS, **columns}
    rows = [
        replace(row, cells={name: cell for name, cell in row.cells.items() if name in columns}, unused_names=())
        for row in read_rows(listing_path, columns)
    ]
    return discovery.resolve_audio_paths(rows, [Path("clips"), Path()])


FORMAT = create_layout("Common Voice", find_listings, read_listing)
