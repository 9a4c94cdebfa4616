"""The URLs of recordings in the report: relative links, or embedded copies."""

import base64
import io
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import soundfile

from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.audio_paths import parse_parquet_audio_path, resolve_audio_file
from voxrepro.data.manifest import Utterance

MAX_EMBEDDED_RECORDINGS = 50  # in each list of the report


@dataclass(frozen=True)
class Recordings:
    """Where a corpus's recordings are, and whether the page may contain copies of them."""

    audio_directory: Path
    report_directory: Path  # the links are relative to it
    embeds_audio: bool = False

    def format_url(self, utterance: Utterance, list_index: int) -> str | None:
        """Return the URL of the utterance at `list_index` in a list, or None if it has no recording to link to.

        A missing file gets a link too, since a clone may have pulled a run's results without its corpus.
        """
        if not utterance.audio or utterance.problem:
            return None
        path = self.audio_directory / utterance.audio
        file_path = resolve_audio_file(path)
        if self.embeds_audio and list_index < MAX_EMBEDDED_RECORDINGS and file_path.is_file():
            return self._encode_data_url(utterance)
        if parse_parquet_audio_path(path):
            return None
        relative_path = Path(os.path.relpath(file_path.parent.resolve() / file_path.name, self.report_directory))
        return quote(os.fsencode(relative_path.as_posix())) + _format_media_fragment(utterance)

    def _encode_data_url(self, utterance: Utterance) -> str:
        waveform = utterance.read_waveform(self.audio_directory)
        buffer = io.BytesIO()
        soundfile.write(buffer, waveform.clip(-1, 1), SAMPLE_RATE, format="MP3")  # every browser supports MP3
        return f"data:audio/mpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _format_media_fragment(utterance: Utterance) -> str:
    if utterance.end is not None:
        return f"#t={utterance.start:.3f},{utterance.end:.3f}"
    return f"#t={utterance.start:.3f}" if utterance.start else ""
