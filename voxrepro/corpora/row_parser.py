"""Conversion of rows with canonical column names to utterances with stable ids."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.columns import SLOT_PREFIX, SPLIT_ALIASES
from voxrepro.corpora.slot_markup import parse_inline_slots, parse_json_slots
from voxrepro.corpora.table_reader import TableRow, normalize_cell
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.utils.errors import UserError

EMBEDDED_FILE_CELL = "embedded_file"  # identifies a recording inside a Parquet file, whatever its row
_MAX_EMPTY_TRANSCRIPT_FRACTION = 0.5
_DURATION_TOLERANCE = 0.5  # seconds
_DURATION_SAMPLE_SIZE = 16  # recordings


@dataclass(slots=True)
class ListedUtterance:
    """An utterance with its source."""

    utterance: Utterance
    split: str | None  # None until one is assigned
    row: TableRow
    recording_path: str  # absolute and in NFC, or empty for text

    @property
    def has_empty_transcript(self) -> bool:
        utterance = self.utterance
        return not (utterance.text or utterance.intent or utterance.phones) and "text" in self.row.cells


class RowParser:
    """A parser of the rows of one corpus, whose audio paths it makes relative to `audio_directory`."""

    def __init__(self, rows: Sequence[TableRow], audio_directory: Path, input_type: InputType) -> None:
        self._rows = rows
        self._input_type = input_type
        self._audio_directory = audio_directory
        self._columns: set[str] = set().union(*(row.cells for row in rows))
        self._targets = [
            column
            for column in sorted(self._columns & {"intent", "phones"})
            if any(row.cells.get(column) for row in rows)
        ]
        self._has_transcripts = not self._targets and "text" in self._columns
        self._tables_with_splits = {row.table_path for row in rows if row.cells.get("split")}
        self._has_segments = not self._columns.isdisjoint(["start", "end", "channel"])
        self._slot_columns = [column for column in self._columns if column.startswith(SLOT_PREFIX)]
        self._clean_label = cache(normalize_cell)
        self._resolve_directory = cache(self._resolve_directory_uncached)

    def parse_rows(self) -> tuple[list[ListedUtterance], list[str]]:
        """Return the utterances of the valid rows, and an error message for each other row."""
        if self._rows and not any(row.cells.get(self._input_type) for row in self._rows):
            remedy = f"If it has another name, add --column {self._input_type}=COLUMN"
            raise self._rows[0].create_error(self._input_type, remedy)
        listings = []
        error_messages = []
        for row in self._rows:
            try:
                listings.append(self._parse_row(row))
            except UserError as error:
                error_messages.append(str(error))
        _validate_transcript_count(listings)
        if self._input_type == "audio":
            _validate_whole_durations(listings, self._audio_directory)
        else:
            _make_ids_unique(listings)
        return listings, error_messages

    def _parse_row(self, row: TableRow) -> ListedUtterance:
        cells = row.cells
        intent = self._clean_label(cells.get("intent", ""))
        phones = normalize_cell(cells["phones"]) if "phones" in cells else ""
        for column in self._targets:
            if not (intent if column == "intent" else phones):
                raise row.create_error(column, "Fill it in, or remove the row.")
        text, entities = self._parse_sentence(row, has_markup=bool(intent))
        speaker = self._clean_label(cells.get("speaker", ""))
        audio = recording_path = ""
        start, end, channel = 0.0, None, None
        if self._input_type == "audio":
            if self._has_transcripts and "text" not in cells:
                raise row.create_error(
                    "text", "Give the transcript, or an empty string for a recording without speech."
                )
            audio, recording_path = self._resolve_audio(row)
            content_id = unicodedata.normalize("NFC", cells.get(EMBEDDED_FILE_CELL, audio))
            if self._has_segments:
                start, end, channel = _parse_segment(row, "start" in self._columns)
                content_id += _format_segment(start, end, channel)
        elif text:
            content_id = hashlib.blake2b(f"{speaker}\n{text}".encode(errors="replace"), digest_size=6).hexdigest()
        else:
            raise row.create_error("text", "Fill it in, or remove the row.")
        utterance = Utterance(
            id=normalize_cell(cells["id"]) if cells.get("id") else content_id,
            audio=audio,
            start=start,
            end=end,
            channel=channel,
            speaker=speaker or None,
            text=text,
            intent=intent,
            entities=entities,
            phones=phones,
            subsets=(cells["subset"],) if cells.get("subset") else (),
        )
        return ListedUtterance(utterance, self._parse_split(row), row, recording_path)

    def _parse_split(self, row: TableRow) -> str | None:
        split = SPLIT_ALIASES.get(self._clean_label(row.cells.get("split", "")).lower())
        if not split and self._tables_with_splits and row.table_path in self._tables_with_splits:
            raise row.create_error("split", "Write train, valid or test in the column that gives the split.")
        return split

    def _parse_sentence(self, row: TableRow, has_markup: bool) -> tuple[str, tuple[Entity, ...]]:
        """Return the text and its slots. Without `has_markup`, brackets are part of the text."""
        text = normalize_cell(row.cells.get("text", ""))
        entities: list[Entity] = []
        column = "text"
        try:
            if has_markup:
                text, entities = parse_inline_slots(text)
                if row.cells.get(column := "slots"):
                    listed_entities = parse_json_slots(row.cells["slots"], row.cells.get("text", ""))
                    entities += [entity for entity in listed_entities if entity not in entities]
        except ValueError as error:
            raise row.create_error(column, str(error)) from None
        if not self._slot_columns:
            return text, tuple(entities)
        column_entities = sorted(
            Entity(self._clean_label(column.removeprefix(SLOT_PREFIX)), filler)
            for column in self._slot_columns
            if (filler := self._clean_label(row.cells.get(column, "")))
        )
        return text, (*entities, *[entity for entity in column_entities if entity not in entities])

    def _resolve_audio(self, row: TableRow) -> tuple[str, str]:
        """Return the recording's path for the manifest, and its absolute path."""
        directory, separator, name = row.get_required_cell("audio").replace("\\", "/").rpartition("/")
        prefix, absolute_prefix = self._resolve_directory(row.table_path, directory + separator)
        absolute_path = (
            f"/{row.cells[EMBEDDED_FILE_CELL]}" if EMBEDDED_FILE_CELL in row.cells else absolute_prefix + name
        )
        return prefix + name, unicodedata.normalize("NFC", absolute_path)

    def _resolve_directory_uncached(self, table_path: Path, directory: str) -> tuple[str, str]:
        """Return the relative and the absolute form of `directory`, each with a final slash or else empty."""
        absolute_path = Path(os.path.normpath(table_path.parent.resolve() / directory))
        for audio_directory in (self._audio_directory.resolve(), self._audio_directory.absolute()):
            if absolute_path.is_relative_to(audio_directory):
                path = absolute_path.relative_to(audio_directory).as_posix()
                break
        else:
            is_absolute = directory.startswith("/")
            path = (
                str(absolute_path) if is_absolute else os.path.relpath(absolute_path, self._audio_directory.resolve())
            )
        return "" if path == "." else f"{path.rstrip('/')}/", f"{absolute_path}/"


def _parse_segment(row: TableRow, has_starts: bool) -> tuple[float, float | None, int | None]:
    start = row.get_number("start") or 0.0
    end = row.get_number("end")
    duration = row.get_number("duration") if has_starts else None
    channel = row.cells.get("channel", "").removesuffix(".0")
    if end is None and duration is not None:
        if not duration:
            raise row.create_error("duration", "Give a positive duration, or none for the rest of the recording.")
        end = round(start + duration, 9)
    if end is not None and end <= start:
        raise row.create_error("end", "Give a time after the start, in seconds.")
    if end is not None and duration is not None and end - start > duration + _DURATION_TOLERANCE:
        raise row.create_error(
            "end",
            f"The segment is longer than its duration of {duration:g} s. If it is not in seconds, name the columns "
            "start_ms and end_ms, or start_sample, end_sample and sample_rate.",
        )
    if not re.fullmatch(r"\d{0,4}", channel):
        remedy = "Give an integer; the first channel is 0. If it is not an audio channel, add --column channel="
        raise row.create_error("channel", remedy)
    return start, end, int(channel) if channel else None


def _format_segment(start: float, end: float | None, channel: int | None) -> str:
    time_fragment = f"#t={start},{'' if end is None else end}" if start or end else ""
    return time_fragment if channel is None else f"{time_fragment}#channel={channel}"


def _validate_transcript_count(listings: Sequence[ListedUtterance]) -> None:
    rows = [listing.row for listing in listings if listing.has_empty_transcript]
    if len(rows) > _MAX_EMPTY_TRANSCRIPT_FRACTION * len(listings):
        raise rows[0].create_error(
            "text", f"{len(rows)} of {len(listings)} rows have no transcript. Add them, or remove the rows."
        )


def _validate_whole_durations(listings: Sequence[ListedUtterance], audio_directory: Path) -> None:
    """Check on a sample that a duration without a start describes the whole recording, as in a NeMo manifest."""
    described = [listing for listing in listings if listing.utterance.end is None and listing.row.cells.get("duration")]
    for listing in described[:: 1 + len(described) // _DURATION_SAMPLE_SIZE]:
        try:
            seconds = len(listing.utterance.read_waveform(audio_directory)) / SAMPLE_RATE
            duration = listing.row.get_number("duration")
        except UserError:
            continue  # preparation reports an unreadable recording
        if duration and seconds > duration + _DURATION_TOLERANCE:
            raise listing.row.create_error(
                "duration",
                f"The recording has {seconds:.2f} s. For a segment, add a column 'start'. For the whole recording, "
                "ignore the column with --column duration=",
            )


def _make_ids_unique(listings: Sequence[ListedUtterance]) -> None:
    """Add a suffix to the ids of rows with the same sentence, in an order that does not depend on that of the rows."""
    id_counts = Counter(listing.utterance.id for listing in listings)
    duplicates = [
        listing for listing in listings if id_counts[listing.utterance.id] > 1 and not listing.row.cells.get("id")
    ]
    id_counts.clear()
    for listing in sorted(duplicates, key=lambda listing: (listing.split or "", repr(listing.utterance))):
        id_counts[content_id := listing.utterance.id] += 1
        if id_counts[content_id] > 1:
            listing.utterance = replace(listing.utterance, id=f"{content_id}-{id_counts[content_id]}")


def remove_conflicts(listings: Sequence[ListedUtterance]) -> tuple[list[ListedUtterance], list[str]]:
    """Return the utterances that conflict with no earlier one, and an error message for each other one."""
    first_rows: dict[object, TableRow] = {}
    first_spellings: dict[tuple[str, str], tuple[str, TableRow]] = {}
    valid_labels: set[tuple[str, str]] = set()

    def find_conflict(utterance: Utterance, row: TableRow, recording_path: str) -> UserError | None:
        segment = (recording_path, utterance.start, utterance.end, utterance.channel)
        if recording_path and (first_row := first_rows.setdefault(segment, row)) is not row:
            return UserError(
                f"{row.location}: {utterance.audio} is listed more than once. {_describe_row(first_row, row)} has the "
                "same recording and segment. Keep one row."
            )
        if (first_row := first_rows.setdefault(utterance.id, row)) is not row:
            remedy = "Give each row its own id, or ignore the column with --column id="
            return row.create_error("id", f"{_describe_row(first_row, row)} has the same id. {remedy}")
        # `Order` and `order` would be two intents, and the speaker `Cy` could be in training while `cy` is held out.
        labels = [("intent", utterance.intent), ("speaker", utterance.speaker or "")]
        if utterance.entities:
            labels += [("slot", entity.type) for entity in utterance.entities]
        for label_type, label in () if valid_labels.issuperset(labels) else labels:
            spelling, first_row = first_spellings.setdefault((label_type, label.casefold()), (label, row))
            if spelling != label:
                slot_column = SLOT_PREFIX + label if SLOT_PREFIX + label in row.cells else "text"
                remedy = "Use one spelling, or names that differ in more than case."
                column = slot_column if label_type == "slot" else label_type
                return row.create_error(column, f"{_describe_row(first_row, row)} has {spelling!r}. {remedy}")
        valid_labels.update(labels)
        return None

    valid_listings = []
    error_messages = []
    for listing in listings:
        if error := find_conflict(listing.utterance, listing.row, listing.recording_path):
            error_messages.append(str(error))
        else:
            valid_listings.append(listing)
    return valid_listings, error_messages


def _describe_row(row: TableRow, current_row: TableRow) -> str:
    return f"Row {row.row_number}" if row.row_number and row.table_path == current_row.table_path else row.location
