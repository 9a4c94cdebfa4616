"""Lhotse's manifests: supervisions with their recordings, or cuts. Each supervision is an utterance."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.layouts.pipeline_parser import AudioSource, parse_pipeline
from voxrepro.corpora.layouts.segments import format_segment_cells
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_json_lines
from voxrepro.utils.errors import UserError

_SUFFIXES = (".jsonl.gz", ".jsonl")
_SPEED_SUFFIX_PATTERN = re.compile(r"_sp[\d.]+$")  # of the id of a speed-perturbed recording


class _Source(BaseModel):
    type: str
    channels: list[int]
    source: str


class _Transform(BaseModel):
    name: str


class _Recording(BaseModel):
    id: str
    sources: list[_Source]
    duration: float
    transforms: list[_Transform] | None = None


class _Supervision(BaseModel, coerce_numbers_to_str=True):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | None = None
    custom: dict[str, Any] | None = None


class _Cut(BaseModel):
    type: str
    start: float = 0.0
    supervisions: list[_Supervision] = []
    recording: _Recording | None = None


def find_listings(corpus_path: Path) -> list[Path]:
    """Return the supervision manifests, or without any the cut manifests, which recipes derive from them."""
    if corpus_path.is_file() and corpus_path.name.endswith(_SUFFIXES) and _detect_type(corpus_path) == "recordings":
        return [_get_sibling_path(corpus_path, "recordings", "supervisions")]
    paths = discovery.find_listings(corpus_path, _SUFFIXES, lambda path: _detect_type(path) in ("supervisions", "cuts"))
    paths = [path for path in paths if re.search("cuts|supervisions", path.name) or _detect_type(path) == "cuts"]
    return [path for path in paths if not _has_cuts(path)] or paths


def _has_cuts(path: Path) -> bool:
    return "supervisions" not in path.name or _detect_type(path) == "cuts"


def _detect_type(path: Path) -> Literal["cuts", "supervisions", "recordings"] | None:
    keys = set(re.findall(r'"(\w+)"\s*:', discovery.read_head(path).strip().partition("\n")[0]))
    if keys >= {"id", "supervisions"}:
        return "cuts"
    if keys >= {"id", "sources", "sampling_rate"}:
        return "recordings"
    is_supervision = keys >= {"id", "recording_id", "start", "duration"} and "supervisions" in path.name
    return "supervisions" if is_supervision else None


def _get_sibling_path(path: Path, manifest_type: str, sibling_type: str) -> Path:
    return path.with_name(path.name.replace(manifest_type, sibling_type))


def list_extra_files(listing_path: Path) -> list[Path]:
    return [_get_sibling_path(listing_path, "supervisions", "recordings")]


def read_listing(listing_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    entries = list((_read_cuts if _has_cuts(listing_path) else _read_supervisions)(listing_path))
    recording_ids = {recording.id for _, _, recording in entries}
    rows: dict[tuple[str, ...], TableRow] = {}
    for line_number, supervision, recording in entries:
        original_id = _SPEED_SUFFIX_PATTERN.sub("", recording.id)
        if recording.transforms and original_id != recording.id and original_id in recording_ids:
            continue  # training does its own speed perturbation
        try:
            cells = _convert_supervision(supervision, recording, columns)
        except ValueError as error:
            raise UserError(
                f"{listing_path}, line {line_number}: the recording {recording.id!r} cannot be read ({error}). Save "
                "its audio as one file with CutSet.save_audios, or pass the manifests of the original recordings."
            ) from None
        # A supervision is repeated in each cut that overlaps it.
        rows.setdefault(tuple(cells.values()), TableRow(listing_path, line_number, cells))
    return discovery.resolve_audio_paths(list(rows.values()), discovery.list_ancestors(listing_path))


def _read_supervisions(path: Path) -> Iterator[tuple[int, _Supervision, _Recording]]:
    recordings_path = _get_sibling_path(path, "supervisions", "recordings")
    recordings = {recording.id: recording for _, recording in read_json_lines(recordings_path, _Recording)}
    for line_number, supervision in read_json_lines(path, _Supervision):
        if supervision.recording_id not in recordings:
            raise UserError(
                f"{path}, line {line_number}: the recording {supervision.recording_id!r} is not in "
                f"{recordings_path.name}. Add it there, or run lhotse fix."
            )
        yield line_number, supervision, recordings[supervision.recording_id]


def _read_cuts(path: Path) -> Iterator[tuple[int, _Supervision, _Recording]]:
    for line_number, cut in read_json_lines(path, _Cut):
        if not cut.recording:
            raise UserError(
                f"{path}, line {line_number}: this {cut.type} has no recording of its own. Save its audio with "
                "CutSet.save_audios, or pass the manifests of the original recordings."
            )
        for supervision in cut.supervisions:
            yield line_number, supervision.model_copy(update={"start": cut.start + supervision.start}), cut.recording


def _convert_supervision(supervision: _Supervision, recording: _Recording, columns: ColumnOverrides) -> dict[str, str]:
    source = _select_source(recording, supervision.channel)
    is_whole_file = not source.start and source.end is None
    source = source.crop_span(supervision.start, supervision.start + supervision.duration)
    fields = {"text": supervision.text, "speaker": supervision.speaker, **(supervision.custom or {})}
    labels = {column: fields.get(columns.get(column, column)) for column in ("text", "speaker", "intent", "phones")}
    return {
        "id": supervision.id,
        "audio": source.path,
        **{column: str(label) for column, label in labels.items() if label is not None},
        **format_segment_cells(source.start, source.end, source.channel, recording.duration if is_whole_file else None),
    }


def _select_source(recording: _Recording, channel: int | list[int]) -> AudioSource:
    """Return the audio of `channel`, or raise a ValueError with the cause."""
    for transform in recording.transforms or []:
        if transform.name != "Resample":
            raise ValueError(f"its transform {transform.name} would change the audio")
    channels = {channel} if isinstance(channel, int) else set(channel)
    for source in recording.sources:
        if channels == set(source.channels) or (len(channels) == 1 and channels < set(source.channels)):
            if source.type not in ("file", "command"):
                raise ValueError(f"its source has the type {source.type!r}")
            audio = parse_pipeline(source.source) if source.type == "command" else AudioSource(source.source)
            is_one_of_several = len(channels) < len(source.channels)
            return audio.select_channel(source.channels.index(min(channels))) if is_one_of_several else audio
    raise ValueError(f"channel={channel} is neither one channel nor all channels of one source")


FORMAT = create_layout("lhotse manifests", find_listings, read_listing, list_extra_files=list_extra_files)
