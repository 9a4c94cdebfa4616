"""A user's own corpus: a table with a row for each recording, segment or sentence, or a layout that maps onto one."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from voxrepro.corpora.base import NO_OVERRIDES, ColumnOverrides, CorpusFormat, RowReader
from voxrepro.corpora.columns import TIME_ROLES, list_unused_columns, score_header, select_columns
from voxrepro.corpora.labels import summarize_labels
from voxrepro.corpora.row_parser import EMBEDDED_FILE_CELL, ListedUtterance
from voxrepro.corpora.segment_times import convert_times
from voxrepro.corpora.table_reader import (
    Column,
    EmbeddedFile,
    NumberedRecords,
    Table,
    TableRow,
    create_table,
    read_table,
)
from voxrepro.data.audio_paths import format_parquet_audio_path, resolve_audio_file
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import SPLITS, Splits
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_MAX_LISTED_ERRORS = 10
_HEADER_DESCRIPTION = (
    "a column 'audio' or 'text' and at least one other, delimited by commas, tabs or semicolons. Add one, or give the "
    "column's name: --column audio=COLUMN or --column text=COLUMN"
)


class InvalidRowsError(UserError):
    """A table has invalid rows. It carries an error message for each, and the utterances of the valid rows."""

    def __init__(self, error_messages: list[str], valid_splits: Splits) -> None:
        lines = error_messages[:_MAX_LISTED_ERRORS]
        if len(error_messages) > _MAX_LISTED_ERRORS:
            lines.append(f"{len(error_messages) - _MAX_LISTED_ERRORS} more rows are invalid.")
        super().__init__("\n".join(lines))
        self.error_messages = error_messages
        self.valid_splits = valid_splits


def read_rows(table_path: Path, columns: ColumnOverrides = NO_OVERRIDES) -> list[TableRow]:
    """Return the rows of a table, with each cell under its column's role and with times in seconds."""
    return _convert_table(read_raw_table(table_path, columns), columns)


def read_raw_table(table_path: Path, columns: ColumnOverrides) -> Table:
    return read_table(table_path, partial(score_header, overrides=columns), _HEADER_DESCRIPTION)


def convert_records(path: Path, records: NumberedRecords, columns: ColumnOverrides = NO_OVERRIDES) -> list[TableRow]:
    """Return what `read_rows` would for a table with these row numbers and records."""
    return _convert_table(create_table(path, records), columns)


def create_row_format(
    title: str,
    matches_format: Callable[[Path], bool],
    read_rows: RowReader,
    list_listings: Callable[[Path], Iterable[Path]] = lambda path: [],
    is_table: bool = False,
) -> CorpusFormat:
    """Return the format whose utterances are `read_rows`. Audio paths are relative to each row's `table_path`."""
    return CorpusFormat(
        facts=CorpusFacts(title=title),
        matches_format=matches_format,
        list_files=list_listings,
        read_rows=read_rows,
        is_table=is_table,
    )


def list_row_files(rows: Iterable[TableRow]) -> list[Path]:
    """Return the tables of `rows`, and their recordings."""
    references = dict.fromkeys((row.table_path, row.cells.get("audio", "").replace("\\", "/")) for row in rows)
    audio_paths = (resolve_audio_file(table_path.parent / audio) for table_path, audio in references if audio)
    return list(dict.fromkeys([*(table_path for table_path, _ in references), *audio_paths]))


def collect_splits(listings: Sequence[ListedUtterance], error_messages: list[str], corpus_path: Path) -> Splits:
    """Return the utterances by split, or raise `InvalidRowsError` if there are `error_messages`."""
    _log_warnings(listings)
    splits: Splits = {split: [listing.utterance for listing in listings if listing.split == split] for split in SPLITS}
    if error_messages:
        raise InvalidRowsError(error_messages, splits)
    if not all(splits.values()) and not any(listing.row.cells.get("split") for listing in listings) and splits["train"]:
        summarize_labels(splits)  # raises an error for too many distinct intents, which also leave no row to hold out
        raise UserError(
            f"{corpus_path} is too small to split: validation and test each need a recording or a sentence whose "
            "intent also occurs in training. Add rows, or a 'split' column."
        )
    return splits


def _log_warnings(listings: Sequence[ListedUtterance]) -> None:
    unused_names = {
        listing.row.unused_names: listing.row.table_path for listing in listings if listing.row.unused_names
    }
    for names, table_path in unused_names.items():
        log.warning(
            "%s: these columns are not used: %s. A slot's column is named slot.<name>, and --column ROLE=COLUMN gives "
            "a column a role.",
            table_path,
            ", ".join(names),
        )
    if rows := [listing.row for listing in listings if listing.has_empty_transcript]:
        log.warning("%s: %d empty transcript(s) are used as recordings without speech.", rows[0].location, len(rows))


def _convert_table(table: Table, overrides: ColumnOverrides) -> list[TableRow]:
    selected = select_columns(table, overrides)
    cells_by_role = convert_times(table, selected, set(overrides))
    for role, column in selected.items():
        if role == "audio":
            cells_by_role |= _convert_audio_column(table, column)
        elif role == "slots":
            values = [
                json.dumps(value, default=str) if isinstance(value, list | dict) else value for value in column.values
            ]
            cells_by_role[role] = table.format_cells(Column(column.name, values))
        elif role not in TIME_ROLES:
            cells_by_role[role] = table.format_cells(column)
    original_names = {role: column.name for role, column in selected.items()}
    return table.create_rows(cells_by_role, original_names, list_unused_columns(table, selected))


def _convert_audio_column(table: Table, column: Column) -> dict[str, list[str | None]]:
    """Return the cells of a column of paths, of objects with a `path`, or of recordings inside a Parquet file."""
    paths = [value.get("path", value) if isinstance(value, dict) else value for value in column.values]
    identifiers: list[str | None] = [None] * len(paths)
    for index, value in enumerate(column.values):
        if isinstance(value, EmbeddedFile):
            paths[index] = format_parquet_audio_path(table.path.name, column.name, table.row_numbers[index] - 1)
            identifiers[index] = f"{value.digest}/{value.name}".rstrip("/")
    cells_by_role = {"audio": table.format_cells(Column(column.name, paths))}
    return cells_by_role | {EMBEDDED_FILE_CELL: identifiers} if any(identifiers) else cells_by_role


FORMAT = create_row_format("a table", Path.is_file, read_rows, is_table=True)
