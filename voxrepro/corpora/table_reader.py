"""A reader for tables: delimited text, spreadsheets, JSON, JSON Lines and Parquet. No cell's type is inferred."""

__lazy_modules__ = ["pyarrow", "pyarrow.parquet", "python_calamine"]  # each is needed for one format only

import datetime
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, CellError

from voxrepro.corpora.delimited_text import HEADER_SEARCH_ROW_COUNT, HeaderScorer, read_delimited_rows
from voxrepro.data.text_files import check_file_size, read_text
from voxrepro.data.text_normalization import clean_text
from voxrepro.utils.errors import UserError

MAX_CELL_LENGTH = 100_000  # in characters
_PARQUET_BATCH_SIZE = 256  # rows, which may contain recordings
_CONTROL_PATTERN = re.compile(r"\x1b\[[\d;]*m|\x00")  # terminal color codes, and the padding of fixed-width exports
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*_DELIMITED_SUFFIXES, *_JSON_SUFFIXES, *_SPREADSHEET_SUFFIXES, ".parquet")

NumberedRecords = Iterable[tuple[int, Mapping[str, Any]]]


@dataclass(slots=True)
class TableRow:
    """The cells of one row by column name, with accessors whose errors name the table, the row and the column."""

    table_path: Path
    row_number: int  # 1-based, as an editor shows it; 0 if the source has no rows
    cells: dict[str, str]
    original_names: Mapping[str, str] = field(default_factory=dict)  # of the columns that were renamed
    unused_names: tuple[str, ...] = ()  # of the table's columns that have no cell here

    @property
    def location(self) -> str:
        return f"{self.table_path}, row {self.row_number}" if self.row_number else str(self.table_path)

    def create_error(self, column: str, remedy: str) -> UserError:
        content = f"contains {self.cells[column]!r}" if self.cells.get(column) else "is empty or absent"
        return UserError(f"{self.location}: the column '{self.original_names.get(column, column)}' {content}. {remedy}")

    def get_required_cell(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.create_error(column, "Fill it in, or remove the row.")
        return self.cells[column]

    def get_path(self, column: str) -> str:
        """Return the cell as a normalized POSIX path."""
        return str(PurePosixPath(self.get_required_cell(column).replace("\\", "/")))

    def get_number(self, column: str) -> float | None:
        """Return the cell as a finite, non-negative number, or None if it is empty."""
        if not self.cells.get(column):
            return None
        with suppress(ValueError):
            value = float(self.cells[column])
            if 0 <= value < math.inf:
                return value
        raise self.create_error(column, "Give a non-negative number without a unit or a thousands separator: 1.5")


class Column(NamedTuple):
    """A column's name, and its value in each row. None is an absent value."""

    name: str
    values: Sequence[Any]


class EmbeddedFile(NamedTuple):
    """A file in a cell of a Parquet table, such as a recording of a Hugging Face dataset."""

    name: str  # may be empty
    digest: str


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a file, by column."""

    path: Path
    row_numbers: Sequence[int]
    columns: list[Column]

    def __post_init__(self) -> None:
        if not self.row_numbers:
            raise UserError(f"{self.path} has no rows. Add one for each utterance.")
        for name, count in Counter(column.name.lower() for column in self.columns).items():
            if count > 1:
                raise UserError(f"{self.path} has two columns named '{name}'. Remove or rename one.")

    @property
    def is_spreadsheet(self) -> bool:
        return self.path.suffix.lower() in _SPREADSHEET_SUFFIXES

    def create_error(self, column: Column, index: int, description: str) -> UserError:
        return UserError(f"{self.path}, row {self.row_numbers[index]}: the column '{column.name}' {description}")

    def format_cells(self, column: Column) -> list[str | None]:
        """Return the values as stripped strings, or None where they are absent."""
        return [
            value.strip() if type(value) is str and len(value) <= MAX_CELL_LENGTH else self._format_value(column, index)
            for index, value in enumerate(column.values)
        ]

    def create_rows(
        self,
        cells_by_column: Mapping[str, Sequence[str | None]],
        original_names: Mapping[str, str],
        unused_names: tuple[str, ...] = (),
    ) -> list[TableRow]:
        names = list(cells_by_column)
        return [
            TableRow(
                self.path,
                row_number,
                {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None},
                original_names,
                unused_names,
            )
            for row_number, *cells in zip(self.row_numbers, *cells_by_column.values(), strict=True)
        ]

    def _format_value(self, column: Column, index: int) -> str | None:
        match value := column.values[index]:
            case None:
                return None
            case float():  # spreadsheets and pandas store integers as floats, and pandas missing values as NaN
                return None if math.isnan(value) else repr(value).removesuffix(".0")
            case str():
                description = f"has {len(value):,} characters, and the limit is {MAX_CELL_LENGTH:,}. Shorten it."
            case list() | dict():
                description = f"contains a {type(value).__name__}. Give a string."
            case EmbeddedFile():
                description = "contains binary data. Give a string."
            case CellError():
                description = f"contains the spreadsheet error {value.value}. Correct its formula."
            case datetime.date() | datetime.time() | datetime.timedelta() if self.is_spreadsheet:
                description = (
                    f"contains {value}, which the spreadsheet stored as a date or a time and not as it was typed. "
                    "Format the column as text, and enter its values again."
                )
            case _:
                return str(value)
        raise self.create_error(column, index, description)


def normalize_cell(cell: str) -> str:
    """Return `cell` in the one Unicode form, with single spaces between its words and none around them."""
    if not cell.isprintable():
        cell = _CONTROL_PATTERN.sub("", cell)
    return " ".join(clean_text(cell).split())


def get_table_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, without any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table_rows(path: Path, key_columns: tuple[str, ...]) -> list[TableRow]:
    """Return the rows with their column names in lower case. The header is the row that names one of `key_columns`."""

    def score_header(names: Iterable[object]) -> int:
        return int(any(normalize_cell(str(name)).lower() in key_columns for name in names))

    table = read_table(path, score_header, f"a column '{key_columns[0]}' and at least one other. Add one.")
    return table.create_rows({column.name.lower(): table.format_cells(column) for column in table.columns}, {})


def read_table(path: Path, score_header: HeaderScorer, header_description: str) -> Table:
    """Return the table in `path`. Of its first rows with two or more cells, the header has the highest score."""

    def score_row(cells: Iterable[object]) -> int:
        names = [cell for cell in cells if cell != ""]
        return score_header(names) if len(names) > 1 else 0

    suffix = get_table_suffix(path)
    rows: Sequence[tuple[int, list[Any]]]
    if suffix in _JSON_SUFFIXES:
        return create_table(path, _read_json_records(path))
    if suffix == ".parquet":
        return _read_parquet_table(path)
    if suffix in _DELIMITED_SUFFIXES:
        rows = read_delimited_rows(path, score_row)
    elif suffix in _SPREADSHEET_SUFFIXES:
        rows = _read_spreadsheet_rows(path, score_row)
    else:
        raise UserError(
            f"{path} is not a table in a supported format. Save it as CSV, TSV, XLSX, ODS, JSON, JSON Lines or Parquet."
        )
    if not rows:
        if not path.stat().st_size:
            raise UserError(f"{path} is empty. Export it again.")
        raise UserError(f"{path} has no header row with {header_description}")
    return _convert_rows(path, [normalize_cell(str(name)) for name in rows[0][1]], rows[1:])


def create_table(path: Path, records: NumberedRecords) -> Table:
    """Return the table of JSON-like records. Their keys are matched in any letter case."""
    numbered_records = [(row_number, record) for row_number, record in records if any(record.values())]
    columns: dict[str, tuple[str, list[Any]]] = {}
    for key in dict.fromkeys(key for _, record in numbered_records for key in record):
        name = normalize_cell(key)
        _, values = columns.setdefault(name.lower(), (name, [None] * len(numbered_records)))
        for index, (row_number, record) in enumerate(numbered_records):
            if (value := record.get(key)) is not None:
                if values[index] is not None:
                    raise UserError(f"{path}, row {row_number} has two keys named '{name}'. Remove or rename one.")
                values[index] = value
    return Table(path, [row_number for row_number, _ in numbered_records], [Column(*pair) for pair in columns.values()])


def _convert_rows(path: Path, header: list[str], rows: Iterable[tuple[int, list[Any]]]) -> Table:
    while not header[-1]:
        header.pop()
    folded_header = [name.lower() for name in header]
    cell_indices: list[int] = []  # in a concatenated table whose header is in another order
    row_numbers = []
    grid = []
    for row_number, cells in rows:
        first_cell = str(cells[0]).strip() if cells else ""
        if not first_cell and not "".join(map(str, cells)).strip():
            continue
        if len(cells) > len(header) and "".join(map(str, cells[len(header) :])).strip():
            raise UserError(
                f"{path}, row {row_number} has more cells than the header. Quote any cell that contains the delimiter, "
                "or name the column."
            )
        if first_cell.strip('\ufeff"').lower() in folded_header:
            names = list(map(_fold_name, cells[: len(header)]))
            if sorted(names) == sorted(folded_header):
                cell_indices = [] if names == folded_header else list(map(names.index, folded_header))
                continue
        row_numbers.append(row_number)
        grid.append([cells[index] if index < len(cells) else None for index in cell_indices] if cell_indices else cells)
    columns = zip_longest(header, list(zip_longest(*grid))[: len(header)], fillvalue=[None] * len(grid))
    return Table(path, row_numbers, [Column(str(name), values) for name, values in columns if name])


def _fold_name(cell: object) -> str:
    return normalize_cell(str(cell)).strip('"').lower()


def _read_json_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object of a JSON array with its position, or each object of JSON Lines with its line number."""
    text = read_text(path)
    is_array = text.lstrip().startswith("[")
    line_number = 1
    try:
        for line_number, line in enumerate([text] if is_array else text.split("\n"), start=1):
            if line.strip():
                records = json.loads(line) if is_array else [json.loads(line)]
                for row_number, record in enumerate(records, start=line_number):
                    if not isinstance(record, dict):
                        raise UserError(f"{path}, row {row_number} is not a JSON object. Write one for each utterance.")
                    yield row_number, record
    except (ValueError, RecursionError) as error:
        line_number += getattr(error, "lineno", 1) - 1
        raise UserError(
            f"{path}, line {line_number}: invalid JSON ({getattr(error, 'msg', error)}). Write an array of objects, or "
            "one object on each line."
        ) from None


def _read_parquet_table(path: Path) -> Table:
    check_file_size(path)
    try:
        parquet_file = pq.ParquetFile(path)
        schema = parquet_file.schema_arrow
        values_by_column: list[list[Any]] = [[] for _ in schema]
        for batch in parquet_file.iter_batches(_PARQUET_BATCH_SIZE):
            for values, array in zip(values_by_column, batch.columns, strict=True):
                values += map(_convert_parquet_value, array.to_pylist())
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    except (OSError, ValueError, pa.ArrowException):
        raise UserError(f"{path} is missing, damaged or not a Parquet file. Save it again.") from None
    columns = []
    for name, values in zip(schema.names, values_by_column, strict=True):
        feature = features.get(name)
        if isinstance(feature, dict) and feature.get("names"):  # a ClassLabel of Hugging Face's `datasets`
            values = list(map(dict(enumerate(feature["names"])).get, values))
        columns.append(Column(name, values))
    cell_rows = zip(*(column.values for column in columns), strict=True)
    indices = [index for index, cells in enumerate(cell_rows) if any(cells)]
    columns = [Column(name, [values[index] for index in indices]) for name, values in columns]
    return Table(path, [index + 1 for index in indices], columns)


def _convert_parquet_value(value: object) -> object:
    """Return `value`, with an `EmbeddedFile` in place of bytes so that they are not kept in memory."""
    name = None
    if isinstance(value, dict) and "bytes" in value:
        name = value.get("path")
        value = value["bytes"] or name
    return EmbeddedFile(name or "", hashlib.sha256(value).hexdigest()[:12]) if isinstance(value, bytes) else value


def _read_spreadsheet_rows(path: Path, score_header: HeaderScorer) -> list[tuple[int, list[Any]]]:
    """Return the header and the following rows of the one sheet that has a header.

    `pandas.read_excel` is not used, since it returns an error such as #REF! as an empty cell.
    """
    check_file_size(path)
    has_merged_cells = path.suffix.lower() != ".ods"  # calamine does not report those of an ODS file
    tables: dict[str, list[tuple[int, list[Any]]]] = {}
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
                rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_cells else ():
                    for row in rows[top + 1 : bottom + 1]:  # a merged cell applies to each of its rows
                        row[left : left + 1] = rows[top][left : left + 1]
                scores = list(map(score_header, rows[:HEADER_SEARCH_ROW_COUNT]))
                if any(scores):
                    tables[name] = list(enumerate(rows, start=1))[scores.index(max(scores)) :]
    except (OSError, CalamineError) as error:
        raise UserError(f"{path} cannot be read as a spreadsheet ({error}). Save it again, with no password.") from None
    if len(tables) > 1:
        raise UserError(
            f"{path} has a table on each of the sheets {', '.join(map(repr, tables))}. Join them in one sheet, or save "
            "each as a file and repeat --corpus."
        )
    return next(iter(tables.values()), [])
