"""Conversion of a table's time columns to seconds, from other units, clock notation and decimal commas."""

import datetime
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from voxrepro.corpora.columns import TIME_ROLES, parse_time_name
from voxrepro.corpora.table_reader import Column, Table
from voxrepro.utils.errors import UserError

_UNITS_PER_SECOND = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1000.0),
}
_SAMPLE_UNITS = ("sample", "samples")
_OTHER_UNITS = {"frame", "frames", "min", "mins", "minute", "minutes", "cs", "us", "ns", "ticks"}
_CLOCK_PATTERN = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_DECIMAL_COMMA_PATTERN = re.compile(r"\d*,\d+")
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def convert_times(
    table: Table, selected: Mapping[str, Column], overridden_roles: set[str]
) -> dict[str, list[str | None]]:
    """Return the cells of the time columns in seconds. A cell that is not a time is left for its row's error."""
    columns = {role: selected[role] for role in TIME_ROLES if role in selected}
    _validate_spreadsheet_times(table, columns)
    cells_by_role = {
        role: table.format_cells(Column(name, list(map(_format_time_value, values))))
        for role, (name, values) in columns.items()
    }
    comma_cells = [cell for cells in cells_by_role.values() for cell in cells if cell and "," in cell]
    has_decimal_comma = any(
        _DECIMAL_COMMA_PATTERN.fullmatch(cell) and not _THOUSANDS_PATTERN.fullmatch(cell) for cell in comma_cells
    )
    ambiguous_separator = "." if has_decimal_comma else ","
    for role, cells in cells_by_role.items():
        rates = _get_units_per_second(table, selected, role, role in overridden_roles)
        for index, (cell, rate) in enumerate(zip(cells, rates, strict=True)):
            if not cell or not (comma_cells or rate != 1 or ":" in cell):
                continue
            if ambiguous_separator in cell and _THOUSANDS_PATTERN.fullmatch(cell):
                raise table.create_error(
                    columns[role],
                    index,
                    f"contains {cell!r}, where {ambiguous_separator!r} could be a decimal or a thousands separator. "
                    "Write all times with a decimal point and no other separator: 1234.5",
                )
            cells[index] = _convert_time(cell, rate)
    return cells_by_role


def _convert_time(cell: str, units_per_second: float) -> str:
    with suppress(ValueError):
        if match := _CLOCK_PATTERN.fullmatch(cell):
            return str(round(3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", ".")), 9))
        return str(float(cell.replace(",", ".")) / units_per_second)
    return cell


def _format_time_value(value: object) -> object:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        return unicodedata.normalize("NFKC", value)  # full-width digits
    return value.isoformat() if isinstance(value, datetime.time) else value


def _validate_spreadsheet_times(table: Table, columns: Mapping[str, Column]) -> None:
    """Reject times that are all whole minutes, since a spreadsheet stores 01:30 as one and a half hours."""
    times = [
        (column, index, float(_convert_time(str(_format_time_value(value)), 1)))
        for column in (columns.values() if table.is_spreadsheet else ())
        for index, value in enumerate(column.values)
        if isinstance(value, datetime.time | datetime.timedelta)
    ]
    if times and not any(seconds % 60 for _, _, seconds in times):
        column, index, _ = max(times, key=lambda time: time[2] > 0)
        raise table.create_error(
            column,
            index,
            f"contains the time {column.values[index]}. A spreadsheet reads mm:ss as hours and minutes. Enter the "
            "times in seconds, or format the column as text and enter them again.",
        )


def _get_units_per_second(table: Table, selected: Mapping[str, Column], role: str, is_overridden: bool) -> list[float]:
    name = selected[role].name
    unit = parse_time_name(name)[1]
    known_units = (*_UNITS_PER_SECOND, *_SAMPLE_UNITS, *_OTHER_UNITS)
    if is_overridden:  # the name is arbitrary, but it may end in a unit
        unit = next((word for word in unit.split()[-1:] if word in known_units), "")
    if unit in _UNITS_PER_SECOND:
        return [_UNITS_PER_SECOND[unit]] * len(table.row_numbers)
    if unit not in _SAMPLE_UNITS:
        raise UserError(
            f"{table.path}: the column '{name}' seems to be a segment's {role}, in the unknown unit '{unit}'. Give the "
            f"times in a column '{role}' (seconds) or '{role}_ms', or ignore it with --column {role}="
        )
    cells = table.format_cells(selected["sample_rate"]) if "sample_rate" in selected else [None]
    rates = [float(cell) if cell and cell.isdecimal() else 0 for cell in cells]
    if not all(rates):
        raise UserError(
            f"{table.path}: the column '{name}' counts samples. Add a column 'sample_rate' with an integer in each "
            "row, or give the times in seconds."
        )
    return rates
