"""Recordings, each with its transcript in a file of the same name, as for the Montreal Forced Aligner."""

import re
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts.discovery import is_audio_path, sample_recordings, walk_visible_files
from voxrepro.corpora.layouts.factory import assign_split_cells
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table import create_row_format
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_SUFFIXES = (".txt", ".TXT", ".normalized.txt", ".lab", ".LAB")  # in order of preference; LibriTTS has the third
# A start and an end before the words: in samples or HTK's units of 100 ns, or in seconds.
_TIMED_LINE_PATTERN = re.compile(r"\d+\s+\d{4,}\s+\S|\d+\.\d+\s+\d+\.\d+\s+\S")
_MIN_SPEAKER_COUNT = 3  # fewer directories could not fill the splits


def matches_format(corpus_path: Path) -> bool:
    return any(map(_find_transcript, sample_recordings(corpus_path)))


def _find_transcript(audio_path: Path) -> Path | None:
    paths = [*map(audio_path.with_suffix, _SUFFIXES), audio_path.with_name(f"{audio_path.name}.txt")]
    return next(filter(Path.is_file, paths), None)


def read_rows(corpus_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    """Return a row for each recording. Its directory is its speaker, if there are enough directories."""
    audio_paths = [corpus_path / path for path in sorted(walk_visible_files(corpus_path)) if is_audio_path(path)]
    cells_by_path = assign_split_cells(corpus_path, audio_paths, uses_file_names=False)
    speakers = {path: _get_speaker(path.relative_to(corpus_path)) for path in cells_by_path}
    has_speakers = all(speakers.values()) and len(set(speakers.values())) >= _MIN_SPEAKER_COUNT
    rows = []
    for audio_path, cells in cells_by_path.items():
        if not (transcript_path := _find_transcript(audio_path)):
            raise UserError(
                f"{audio_path} has no transcript beside it. Add {audio_path.stem}.txt, or move the recording out of "
                f"{corpus_path}."
            )
        text = " ".join(read_text(transcript_path).split())
        speaker = speakers[audio_path] if has_speakers else ""
        rows.append(TableRow(transcript_path, 0, {"audio": audio_path.name, "text": text, "speaker": speaker, **cells}))
    if rows and all(_TIMED_LINE_PATTERN.match(row.cells["text"]) for row in rows):
        raise UserError(
            f"{rows[0].table_path}, line 1 starts with two times, so it is an alignment and not a transcript. Keep "
            "only the words, or list the segments in a table with the columns audio, start, end and text."
        )
    return rows


def _get_speaker(relative_path: Path) -> str:
    """Return the name of the outermost directory that does not name a split, or ""."""
    return next((name for name in relative_path.parts[:-1] if not find_split_name([name])), "")


FORMAT = create_row_format("recordings with transcript files", matches_format, read_rows)
