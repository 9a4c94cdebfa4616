"""Kaldi's data directories, which ESPnet and WeNet also use."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts.discovery import iterate_levels, list_ancestors, resolve_audio_paths
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.layouts.pipeline_parser import AudioSource, UnsupportedPipelineError, parse_pipeline
from voxrepro.corpora.layouts.segments import format_segment_cells, read_audio_header
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_FILE_NAMES = ("wav.scp", "text", "utt2spk", "segments", "reco2file_and_channel")
_LABEL_COLUMNS = ("text", "speaker", "intent", "phones")
# The endings of the copies that recipes derive from a directory, by perturbation or with other features.
_DERIVED_NAME_PATTERN = re.compile(r"(_(sp[\d.]*|vp|hires|rvb\d*|aug|reverb|noise|music|babble|nopitch))+$")
_SEGMENT_PATTERN = re.compile(r"(\S+)\s+(\d*\.?\d+(?:e-?\d\d?)?|\d+\.)\s+(-1(?:\.0*)?|\d+\.?\d*|\.\d+)(?:\s+(\d\d?))?")
_SIDE_CHANNELS = {"A": 0, "B": 1, "1": 0, "2": 1}
_MAX_OVERSHOOT_SECONDS = 0.5  # of a segment past the end of its recording, as in Kaldi's extract-segments


class _Entry(NamedTuple):
    """The part of a line that follows its key."""

    path: Path
    line_number: int
    value: str

    def create_error(self, message: str) -> UserError:
        return UserError(f"{self.path}, line {self.line_number}: {message}")


def find_listings(corpus_path: Path) -> list[Path]:
    """Return the wav.scp of each data directory, without those of derived copies of another."""
    if not corpus_path.is_dir():
        scp_path = corpus_path.parent / "wav.scp"
        return [scp_path] if corpus_path.name in _FILE_NAMES and scp_path.is_file() else []
    if (corpus_path / "wav.scp").is_file():
        return [corpus_path / "wav.scp"]
    for entries in iterate_levels(corpus_path):
        if paths := {entry.path for entry in entries if entry.is_dir() and Path(entry, "wav.scp").is_file()}:
            # A split that lacks its wav.scp causes an error.
            paths |= {
                entry.path for entry in entries if find_split_name([entry.name]) and Path(entry, "text").is_file()
            }
            return [Path(path, "wav.scp") for path in sorted(paths) if not _is_redundant(path, paths)]
    return []


def _is_redundant(directory: str, directories: set[str]) -> bool:
    """Return whether `directory` is a derived copy, or a train that was divided into train_nodev and train_dev."""
    original = _DERIVED_NAME_PATTERN.sub("", directory)
    return (original != directory and original in directories) or f"{directory}_nodev" in directories


def read_listing(scp_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    """Return the rows of the directory of `scp_path`. In `columns`, a column's name is that of a file there."""
    directory = scp_path.parent
    recordings = _read_entries(scp_path)
    sources = _read_sources(scp_path, recordings)
    has_segments = (directory / "segments").exists()
    utterances = _read_entries(directory / "segments") if has_segments else recordings
    labels = {
        column: _read_labels(directory / file_name, utterances)
        for column, file_name in _select_label_files(directory, columns).items()
    }
    if all(key == entry.value for key, entry in labels.get("speaker", {}).items()):
        labels.pop("speaker", None)  # Kaldi's convention for unknown speakers
    read_header = cache(lambda path: read_audio_header(directory / path))
    rows = []
    for key, entry in utterances.items():
        source = _parse_segment(entry, sources) if has_segments else sources[key]
        header = read_header(source.path) if source.end else None
        if header and source.end and 0 < source.end - header.duration < _MAX_OVERSHOOT_SECONDS:
            source = replace(source, end=header.duration)
        cells = {"id": key, "audio": source.path} | {column: labels[column][key].value for column in labels}
        cells |= format_segment_cells(source.start, source.end, source.channel, header.duration if header else None)
        rows.append(TableRow(entry.path, entry.line_number, cells))
    return rows


def _select_label_files(directory: Path, columns: ColumnOverrides) -> dict[str, str]:
    file_names = {column: name for column, name in columns.items() if column in _LABEL_COLUMNS}
    if not file_names.keys() - {"speaker"} or ("text" not in file_names.values() and (directory / "text").exists()):
        file_names.setdefault("text", "text")
    if (directory / "utt2spk").exists():
        file_names.setdefault("speaker", "utt2spk")
    return {column: name for column, name in file_names.items() if name}


def _read_entries(path: Path) -> dict[str, _Entry]:
    if not path.exists():
        raise UserError(f"{path} is missing. Add it, with an id and its value on each line.")
    entries: dict[str, _Entry] = {}
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if fields := line.lstrip("\ufeff").split(maxsplit=1):
            entry = _Entry(path, line_number, "".join(fields[1:]).strip())
            if (first_entry := entries.setdefault(fields[0], entry)) is not entry:
                raise entry.create_error(f"the id {fields[0]!r} is also on line {first_entry.line_number}. Remove one.")
    return entries


def _read_labels(path: Path, utterances: dict[str, _Entry]) -> dict[str, _Entry]:
    labels = _read_entries(path)
    for entries, other_entries, other_name in (
        (utterances, labels, path.name),
        (labels, utterances, "segments" if path.with_name("segments").exists() else "wav.scp"),
    ):
        if key := next((key for key in entries if key not in other_entries), None):
            raise entries[key].create_error(
                f"the utterance {key!r} is not in {other_name}. Add it there, or run Kaldi's utils/fix_data_dir.sh."
            )
    return labels


def _read_sources(scp_path: Path, recordings: dict[str, _Entry]) -> dict[str, AudioSource]:
    """Return each recording's source, with its path relative to the directory of `scp_path`."""
    sources = {key: _parse_source(entry) for key, entry in recordings.items()}
    rows = [TableRow(scp_path, recordings[key].line_number, {"audio": source.path}) for key, source in sources.items()]
    # Scripts run in the recipe's directory, which has data/train.
    roots = sorted(list_ancestors(scp_path), key=lambda root: root != Path("../.."))
    for key, row in zip(recordings, resolve_audio_paths(rows, roots), strict=True):
        sources[key] = replace(sources[key], path=row.cells["audio"])
    sides_path = scp_path.with_name("reco2file_and_channel")
    for key, entry in (_read_entries(sides_path) if sides_path.exists() else {}).items():
        fields = entry.value.split()
        if len(fields) != 2 or fields[1] not in _SIDE_CHANNELS:
            raise entry.create_error(f"{entry.value!r} is not a file name and a side. Write the side as A or B.")
        if key in sources and sources[key].channel is None:
            header = read_audio_header(scp_path.parent / sources[key].path)
            if not header or header.channel_count > 1:  # a mono file contains that side alone
                sources[key] = sources[key].select_channel(_SIDE_CHANNELS[fields[1]])
    return sources


def _parse_source(entry: _Entry) -> AudioSource:
    if not entry.value:
        raise entry.create_error("the id has no path after it. Add the recording's path.")
    if re.search(r"\.ark:\d+", entry.value):
        raise entry.create_error(f"{entry.value!r} is in a Kaldi archive. Extract it with wav-copy, and list the file.")
    if re.fullmatch(r"(\S*/)?(sox|flac|sph2pipe|ffmpeg)(\s.*)?\s-.*[^|]", entry.value):
        raise entry.create_error("the command does not end in '|'. Add that character.")
    try:
        return parse_pipeline(entry.value) if entry.value.endswith("|") else AudioSource(entry.value)
    except UnsupportedPipelineError as error:
        raise entry.create_error(
            f"commands are never run, and this one cannot be interpreted ({error}). Save its output as a file and "
            "list that, or list the original recording."
        ) from None


def _parse_segment(entry: _Entry, sources: dict[str, AudioSource]) -> AudioSource:
    if not (match := _SEGMENT_PATTERN.fullmatch(entry.value)):
        raise entry.create_error(
            f"{entry.value!r} is not a segment. Write the utterance id, the recording id, and the start and end in "
            "seconds: utt1 call1 0.5 2.75"
        )
    recording_id, start, end, channel = match.groups()
    if recording_id not in sources:
        raise entry.create_error(f"the recording {recording_id!r} is not in wav.scp. Add it there, or remove the line.")
    source = sources[recording_id].crop_span(float(start), None if end.startswith("-") else float(end))
    return source.select_channel(int(channel)) if channel else source


FORMAT = create_layout(
    "a Kaldi data directory", find_listings, read_listing, list_extra_files=lambda scp_path: [scp_path.parent]
)
