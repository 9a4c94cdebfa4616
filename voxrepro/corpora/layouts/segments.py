"""The cells that select a segment of a recording."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import soundfile

from voxrepro.corpora.layouts.discovery import read_head
from voxrepro.data.audio_paths import resolve_audio_file

_WHOLE_FILE_TOLERANCE_SECONDS = 0.01  # listings round times to hundredths


class AudioHeader(NamedTuple):
    """The properties of a recording that some listings omit, though their segments depend on them."""

    sample_rate: int
    channel_count: int
    duration: float


def read_audio_header(path: Path) -> AudioHeader | None:
    """Return None for a file that is missing or damaged, or in a format that only FFmpeg reads."""
    if path.suffix.lower() == ".sph":  # libsndfile rejects a compressed one
        fields = {name: int(value) for name, value in re.findall(r"(\w+) -i (\d+)", read_head(path, 1024))}
        if rate := fields.get("sample_rate"):
            return AudioHeader(rate, fields.get("channel_count", 1), fields.get("sample_count", 0) / rate)
    try:
        info = soundfile.info(os.fsencode(resolve_audio_file(path)))
    except (soundfile.LibsndfileError, TypeError):
        return None
    return AudioHeader(info.samplerate, info.channels, info.duration)


def format_segment_cells(
    start: float, end: float | None, channel: int | None, file_duration: float | None = None
) -> dict[str, str]:
    """Return the `start`, `end` and `channel` cells. The times are empty if they span the whole file."""
    if not start and end and file_duration and abs(end - file_duration) <= _WHOLE_FILE_TOLERANCE_SECONDS:
        end = None
    return {
        "start": f"{start:.7f}" if start else "",
        "end": "" if end is None else f"{end:.7f}",
        "channel": "" if channel is None else str(channel),
    }
