"""CSV and TSV files as rows of strings. Quotation marks that belong to a sentence are kept.

The standard library's strict parser is used because `pandas.read_csv` silently deletes such quotation marks.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from voxrepro.data.text_files import MAX_TEXT_BYTES, read_text
from voxrepro.utils.errors import UserError

HEADER_SEARCH_ROW_COUNT = 50
_DELIMITERS = ",\t;|"
_UNQUOTED_DELIMITERS = "\t|"  # files with these delimiters are often written without any quoting

NumberedRows = list[tuple[int, list[str]]]
HeaderScorer = Callable[[Iterable[object]], int]  # 0 for a row that cannot be the header


def read_delimited_rows(path: Path, score_header: HeaderScorer) -> NumberedRows:
    """Return the header and the following rows, each with the number of its first line. Without a header, return []."""
    lines = io.StringIO(read_text(path)).readlines()
    candidates = [
        (score_header(name.strip().strip('"') for name in line.split(delimiter)), index, delimiter)
        for index, line in enumerate(lines[:HEADER_SEARCH_ROW_COUNT])
        for delimiter in _DELIMITERS
    ]
    score, header_index, delimiter = max(candidates, key=lambda candidate: candidate[0], default=(0, 0, ""))
    if not score:
        return []
    if delimiter not in _UNQUOTED_DELIMITERS or '"' in lines[header_index]:
        return _parse_quoted_rows(path, lines, header_index, delimiter)
    literal_rows = [(index + 1, lines[index].split(delimiter)) for index in range(header_index, len(lines))]
    if not any(cell.startswith('"') for _, cells in literal_rows for cell in cells):
        return literal_rows
    try:
        quoted_rows = _parse_quoted_rows(path, lines, header_index, delimiter)
    except UserError:
        return literal_rows
    return quoted_rows if _uses_quoting(literal_rows) else literal_rows


def _uses_quoting(literal_rows: NumberedRows) -> bool:
    """Return whether a CSV writer explains the quotation marks of a file that parses both with and without quoting."""
    cells = [cell.strip() for _, row_cells in literal_rows for cell in row_cells]
    contents = [cell[1:].removesuffix('"') for cell in cells if cell.startswith('"')]
    has_split_cell = any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)
    if has_split_cell or any('""' in content or not content for content in contents):
        return True
    # Excel also quotes the cells of a TSV file that contain a comma.
    return all(cell.startswith('"') == ("," in cell) for cell in cells)


def _parse_quoted_rows(path: Path, lines: list[str], header_index: int, delimiter: str) -> NumberedRows:
    csv.field_size_limit(MAX_TEXT_BYTES)  # the limit on a cell is checked later, for every format
    reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: NumberedRows = []
    start = header_index
    try:
        for cells in reader:
            end = header_index + reader.line_num
            if end - start > 1 and rows and _has_row_on_each_line(lines[start:end], delimiter, rows[0][1]):
                raise csv.Error(f"a quoted cell contains the rows up to line {end}")
            rows.append((start + 1, cells))
            start = end
    except csv.Error as error:
        raise UserError(
            f"{path}, row {start + 1}: {error}. Look for an unmatched quotation mark. A cell that contains quotation "
            'marks is written as "He said ""yes"""'
        ) from None
    return rows


def _has_row_on_each_line(lines: Sequence[str], delimiter: str, header: Sequence[str]) -> bool:
    # A comma or a semicolon before whitespace is punctuation.
    pattern = re.escape(delimiter) + ("" if delimiter in _UNQUOTED_DELIMITERS else r"(?!\s)")
    delimiter_count = sum(map(bool, header)) - 1
    return all(len(re.findall(pattern, line)) >= delimiter_count for line in lines if line.strip())
