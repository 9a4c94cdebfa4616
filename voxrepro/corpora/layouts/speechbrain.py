"""The CSV and JSON manifests that SpeechBrain's recipes prepare."""

import ast
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.layouts.segments import AudioHeader, format_segment_cells, read_audio_header
from voxrepro.corpora.table import convert_records
from voxrepro.corpora.table_reader import TableRow, read_table_rows
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_ROOT_PATTERN = re.compile(r"(\$data_\w+|\{data_\w+\})[/\\]*")  # usually data_root
_JSON_START_PATTERN = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\{')
_JSON_KEY_PATTERN = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
# Keys that this module interprets itself, or that only restate others.
_RESERVED_KEY_PATTERN = re.compile(r"start|stop|duration|length|semantics|char|ground_truth_phn_ends|.*_(format|opts)")
_SIDE_CHANNELS = {"A": "0", "B": "1"}

_Record = tuple[int, dict[str, Any]]  # with its line number


def find_listings(corpus_path: Path) -> list[Path]:
    return discovery.find_listings(corpus_path, (".csv", ".json"), _is_listing)


def _is_listing(path: Path) -> bool:
    head = discovery.read_head(path)
    if path.suffix.lower() == ".json":
        return bool(_JSON_START_PATTERN.match(head)) and ('"wav"' in head or bool(_ROOT_PATTERN.search(head)))
    header = next((names for names in discovery.read_header_candidates(path) if "id" in names), set())
    return "audio" not in header and ("wav" in header or bool(header and _ROOT_PATTERN.search(head)))


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    if listing_path.suffix.lower() == ".json":
        records = list(_read_json_records(listing_path))
    else:
        records = [(row.row_number, dict(row.cells)) for row in read_table_rows(listing_path, key_columns=("id",))]
    reserved_rows = []
    for line_number, record in records:
        keys = [
            key
            for key in record
            if _RESERVED_KEY_PATTERN.fullmatch(key) and key not in map(str.lower, columns.values())
        ]
        cells = {key: str(value) for key in keys if (value := record.pop(key)) is not None}
        reserved_rows.append(TableRow(listing_path, line_number, cells))
        if not any(record.values()):
            raise reserved_rows[-1].create_error("wav", "Fill it in, or remove the row.")
        if record.get("channel") in tuple(_SIDE_CHANNELS):
            record["channel"] = _SIDE_CHANNELS[record["channel"]]
    rows = _resolve_audio_paths(listing_path, convert_records(listing_path, records, columns))
    read_header = cache(lambda path: read_audio_header(listing_path.parent / path))
    return [
        discovery.update_cells(row, **_convert_segment(row, reserved, read_header), **_convert_semantics(reserved))
        for row, reserved in zip(rows, reserved_rows, strict=True)
    ]


def _read_json_records(path: Path) -> Iterator[_Record]:
    """Yield each member of the top-level object. Unlike json.loads, this keeps line numbers and repeated ids."""
    text = read_text(path)
    decoder = json.JSONDecoder()
    position = line_start = 0
    line_number = 1
    try:
        decoder.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Generate it again.") from None
    while match := _JSON_KEY_PATTERN.match(text, position):
        line_number += text.count("\n", line_start, match.start(1))
        line_start = match.start(1)
        record, position = decoder.raw_decode(text, match.end())
        if not isinstance(record, dict):
            raise UserError(
                f'{path}, line {line_number}: {match[1]} is not an object. Write {{"wav": ..., "wrd": ...}}.'
            )
        if isinstance(record.get("wav"), dict):  # a segment: {"file": ..., "start": ..., "stop": ...}
            segment = record.pop("wav")
            record |= {"wav": segment.pop("file", ""), **segment}
        yield line_number, {**record, "id": json.loads(match[1])}


def _resolve_audio_paths(listing_path: Path, rows: list[TableRow]) -> list[TableRow]:
    """Return the rows without $data_root, whose value is in the recipe's settings and so has to be searched for."""
    roots = discovery.list_ancestors(listing_path)
    first_row = next((row for row in rows if _ROOT_PATTERN.match(row.cells.get("audio", ""))), None)
    if first_row:
        rows = [discovery.update_cells(row, audio=_ROOT_PATTERN.sub("", row.cells.get("audio", ""), 1)) for row in rows]
        if not discovery.find_audio_root(rows, roots):
            roots = [
                root / path.name
                for root in roots[:2]
                for path in (listing_path.parent / root).iterdir()
                if path.is_dir() and discovery.find_audio_root(rows, [root / path.name])
            ]
            if len(roots) != 1:
                raise first_row.create_error(
                    "audio",
                    f"The recordings are in {'more than one' if roots else 'no'} directory near the manifest. Move it "
                    "into the directory that data_root stands for, or link that directory beside it.",
                )
    return discovery.resolve_audio_paths(rows, roots)


def _convert_segment(
    row: TableRow, reserved: TableRow, read_header: Callable[[str], AudioHeader | None]
) -> dict[str, str]:
    """Return the segment's times in seconds. `start` and `stop` count samples at the recording's own rate."""
    if reserved.cells.get("wav_opts"):
        raise reserved.create_error("wav_opts", "Move a segment's samples to the columns start and stop, and clear it.")
    start = reserved.get_number("start") or 0
    stop = reserved.get_number("stop")
    if not start and not stop:
        return {}
    if stop is not None and stop < start:
        raise reserved.create_error("stop", "Give a sample index that is not before start.")
    header = read_header(row.get_path("audio"))
    sample_rate = header.sample_rate if header else SAMPLE_RATE  # preparation reports a missing recording
    if stop and _matches_duration(reserved, stop - start):
        sample_rate = 1  # the times agree with `duration` only as seconds
    elif start % 1 or (stop or 0) % 1:
        raise reserved.create_error(
            "start" if start % 1 else "stop",
            "SpeechBrain counts samples. Give an integer. For seconds, rename the column wav to audio.",
        )
    elif not header and (row.table_path.parent / row.get_path("audio")).is_file():
        raise row.create_error("audio", "Its sample rate, which start and stop need, is unreadable. Save it as WAV.")
    end = None if stop in (None, start) else (stop or 0) / sample_rate
    cells = format_segment_cells(start / sample_rate, end, None, header.duration if header else None)
    return {"start": cells["start"], "end": cells["end"]}


def _matches_duration(row: TableRow, seconds: float) -> bool:
    with suppress(ValueError):
        return math.isclose(float(row.cells.get("duration", "")), seconds, rel_tol=0.1)
    return False


def _convert_semantics(row: TableRow) -> dict[str, str]:
    """Return the intent and the slots in `semantics`: a Python dict, written with | in place of commas."""
    if not row.cells.get("semantics"):
        return {}
    # The recipe for Fluent Speech Commands misplaces its first colon.
    literal = row.cells["semantics"].replace("|", ",").replace('{"action:" ', '{"action": ')
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        match ast.literal_eval(literal):
            case {"scenario": str(scenario), "action": str(action), "entities": list(entities)}:  # SLURP
                return {"intent": f"{scenario}_{action}", "slots": json.dumps(entities)}
            case {"intent": str(intent), "slots": dict(fillers)}:  # Timers and Such
                return {"intent": intent} | {f"slot.{name}": str(filler) for name, filler in fillers.items()}
            case {"action": str(action), "object": str(target), "location": str(location)}:  # Fluent Speech Commands
                slots = {"slot.action": action, "slot.object": target, "slot.location": location}
                return {"intent": "_".join(slots.values()), **slots}
    raise row.create_error(
        "semantics",
        "Write a dict with the keys scenario, action and entities; intent and slots; or action, object and location.",
    )


FORMAT = create_layout("a SpeechBrain manifest", find_listings, read_listing)
