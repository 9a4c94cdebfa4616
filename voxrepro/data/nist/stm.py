"""Segment time mark (STM) files: a reference transcript for each timed segment of a recording."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from voxrepro.utils.errors import UserError

HUB5_SUBSETS = {"swbd": "sw_", "callhome": "en_"}  # subset name: prefix of its recording names

_STM_FORMAT_HINT = "An STM line is: file channel speaker start end <labels> words"


class STMLine(NamedTuple):
    """One segment of an STM file, with its times in seconds."""

    recording: str
    channel: str
    speaker: str
    start: float
    end: float
    text: str
    source_location: str  # the file and line number, for error messages

    @property
    def is_ignored(self) -> bool:
        return "IGNORETIMESEGMENTINSCORING" in self.text.upper().replace("_", "")


def parse_stm(content: str, path: Path) -> Iterator[STMLine]:
    for source_location, line in iterate_content_lines(content, path):
        fields = line.split()
        start, end = parse_times(source_location, fields[3:5], _STM_FORMAT_HINT)
        recording, channel, speaker, _, _, *words = fields
        has_labels = bool(words) and words[0].startswith("<") and words[0].endswith(">")
        text = " ".join(words[1:] if has_labels else words)
        yield STMLine(recording, channel, speaker, start, end, text, source_location)


def iterate_content_lines(content: str, path: Path) -> Iterator[tuple[str, str]]:
    """Yield the source location and the text of each line of an STM, CTM or TRN file, except blanks and comments."""
    for line_number, line in enumerate(content.split("\n"), start=1):
        if line.strip() and not line.lstrip().startswith(";;"):
            yield f"{path}, line {line_number}", line.strip()


def parse_times(source_location: str, fields: list[str], format_hint: str) -> tuple[float, float]:
    """Return a line's two finite times: start and end in an STM file, start and duration in a CTM file."""
    try:
        start, end_or_duration = map(float, fields)
        if math.isfinite(start + end_or_duration):
            return start, end_or_duration
    except ValueError:
        pass
    raise UserError(f"{source_location}: expected two times in seconds, got {' '.join(fields)!r}. {format_hint}")
