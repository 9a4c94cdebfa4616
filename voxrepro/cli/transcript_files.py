"""The text and subtitle files that `predict` writes."""

import html
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from voxrepro.utils.errors import UserError

_CONTROL_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# SRT has no escapes. Players interpret HTML tags, ASS's {\...} and \N, and an arrow, unless they are interrupted.
_SRT_MARKUP_PATTERN = re.compile(r"[<{\\]|--(?=>)")


class OutputFormat(StrEnum):
    """The values of `--format`."""

    JSON = "json"
    TXT = "txt"
    SRT = "srt"
    VTT = "vtt"


def format_transcript(prediction: Mapping[str, Any], output_format: OutputFormat) -> str:
    """Return the file's content. As text, it has a line for each segment. Subtitles need the key `cues`."""
    if output_format == OutputFormat.TXT:
        segments = prediction.get("segments", [prediction])
        content = "".join(f"{segment['text']}\n" for segment in segments if segment["text"])
    elif output_format == OutputFormat.VTT:
        blocks = (
            f"{_format_times(cue, '.')}\n{html.escape(cue['text'], quote=False)}\n\n" for cue in prediction["cues"]
        )
        content = "WEBVTT\n\n" + "".join(blocks)
    else:
        content = "".join(
            f"{number}\n{_format_times(cue, ',')}\n{_escape_srt_text(cue['text'])}\n\n"
            for number, cue in enumerate(prediction["cues"], start=1)
        )
    return _CONTROL_PATTERN.sub("", content)


def plan_output_paths(audio_paths: Sequence[Path], directory: Path, output_format: OutputFormat) -> list[Path]:
    """Return a new file in `directory` for each recording, at its path below the recordings' common directory.

    Recordings whose paths differ only in their extension keep it, as in talk.wav.srt.
    """
    absolute_paths = [Path(os.path.abspath(path)) for path in audio_paths]  # noqa: PTH100 (symlinks keep their names)
    common_directory = os.path.commonpath([path.parent for path in absolute_paths])
    paths = [directory / path.relative_to(common_directory) for path in absolute_paths]
    stem_counts = Counter(path.parent / path.stem for path in paths)
    names = [path.stem if stem_counts[path.parent / path.stem] == 1 else path.name for path in paths]
    output_paths = [path.parent / f"{name}.{output_format}" for path, name in zip(paths, names, strict=True)]
    if existing_path := next(filter(os.path.lexists, output_paths), None):
        raise UserError(f"{existing_path} exists, and is not replaced. Move it, or pass another --output-directory.")
    return output_paths


def write_new_file(path: Path, content: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content.encode())
    except OSError as error:
        raise UserError(f"{path} cannot be created: {error.strerror}. Pass another --output-directory.") from None


def _escape_srt_text(text: str) -> str:
    return _SRT_MARKUP_PATTERN.sub("\\g<0>\N{WORD JOINER}", _CONTROL_PATTERN.sub("", text))


def _format_times(cue: Mapping[str, Any], decimal_mark: str) -> str:
    def format_time(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{decimal_mark}{milliseconds % 1000:03}"

    return f"{format_time(cue['start'])} --> {format_time(cue['end'])}"
