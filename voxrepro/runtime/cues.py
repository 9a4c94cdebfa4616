"""Splitting a segment's transcript into subtitle cues of a readable length.

The times within a segment are estimates: characters are spread evenly over the frames that have speech, and a cue
boundary moves to a pause that is near it.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex

from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.data.text_normalization import is_unspaced_text
from voxrepro.runtime.segmentation import FRAME_LENGTH, find_speech_frames

_FRAME_RATE = SAMPLE_RATE // FRAME_LENGTH
_MAX_LINE_LENGTH = 42  # characters; half as many in a script without spaces, whose characters are wider
_MAX_CUE_SECONDS = 7.0
_MAX_PAUSE_SECONDS = 1.5  # within a cue
_MIN_CUE_SECONDS = 1.0  # unless the next cue starts, or the segment ends, sooner
_SEARCH_SECONDS = 3.0  # the distance from a word boundary's estimate, in speech, that offsets a pause of 1 s

# Each matches a unit that is never split, with the space after it.
_SPACED_UNIT_PATTERN = regex.compile(rf"(?:(?!\s)\X){{1,{_MAX_LINE_LENGTH}}}(?: [!?:;»](?!\S))? ?")
_UNSPACED_UNIT_PATTERN = regex.compile(r"(?:[\p{Latin}\d]{1,20}|\X)\p{P}? ?")
_PUNCTUATION_BONUSES = ((regex.compile(r"\p{Sentence_Terminal} ?$"), 1.0), (regex.compile(r"\p{Term} ?$"), 0.5))


class Cue(NamedTuple):
    """One subtitle. `text` has one or two lines."""

    start: float
    end: float
    text: str


def build_cues(text: str, waveform: Waveform, offset_seconds: float = 0.0) -> list[Cue]:
    """Return the cues of `text`, the transcript of `waveform`, which starts at `offset_seconds` in its recording."""
    is_unspaced = is_unspaced_text(text)
    units = (_UNSPACED_UNIT_PATTERN if is_unspaced else _SPACED_UNIT_PATTERN).findall(" ".join(text.split()))
    if not units:
        return []
    line_length = _MAX_LINE_LENGTH // 2 if is_unspaced else _MAX_LINE_LENGTH
    times = find_speech_frames(waveform) / _FRAME_RATE
    if len(times) < len(units):  # each cue needs a frame
        times = np.linspace(0, len(waveform) / SAMPLE_RATE, len(units), endpoint=False)
    cues = list(_split_units(units, times, line_length))
    end_limits = [*(cue.start for cue in cues[1:]), len(waveform) / SAMPLE_RATE]
    return [
        Cue(
            round(offset_seconds + cue.start, 3),
            round(offset_seconds + min(max(cue.end, cue.start + _MIN_CUE_SECONDS), limit), 3),
            cue.text,
        )
        for cue, limit in zip(cues, end_limits, strict=True)
    ]


def _split_units(units: Sequence[str], times: np.ndarray, line_length: int) -> Iterator[Cue]:
    """Yield the cues of `units`. `times` are the starts of their speech frames, of which each unit has at least one."""
    lines = _split_lines(units, line_length)
    pauses = np.diff(times, prepend=times[0])  # before each frame
    is_readable = (
        max(map(len, lines)) <= line_length
        and times[-1] - times[0] < _MAX_CUE_SECONDS
        and pauses.max() <= _MAX_PAUSE_SECONDS
    )
    if is_readable or len(units) == 1:
        start, end = float(times[0]), float(times[-1]) + 1 / _FRAME_RATE
        yield Cue(start, min(end, start + _MAX_CUE_SECONDS), "\n".join(lines))
        return
    unit_index, frame_index = _select_boundary(units, pauses)
    yield from _split_units(units[:unit_index], times[:frame_index], line_length)
    yield from _split_units(units[unit_index:], times[frame_index:], line_length)


def _select_boundary(units: Sequence[str], pauses: np.ndarray) -> tuple[int, int]:
    """Return the first unit and the first frame of the second part: at punctuation, at a pause, and near the middle."""
    *offsets, character_count = accumulate(map(len, units))
    candidates = []
    for unit_index, offset in enumerate(offsets, start=1):
        fraction = offset / character_count
        frame_indices = np.arange(unit_index, len(pauses) - (len(units) - unit_index) + 1)
        distances = np.abs(frame_indices - fraction * len(pauses)) / (_SEARCH_SECONDS * _FRAME_RATE)
        scores = np.sqrt(pauses[frame_indices].clip(max=_MAX_PAUSE_SECONDS)) - distances
        bonus = next((bonus for pattern, bonus in _PUNCTUATION_BONUSES if pattern.search(units[unit_index - 1])), 0)
        candidates.append((scores.max() + bonus - abs(fraction - 0.5), unit_index, int(frame_indices[scores.argmax()])))
    return max(candidates)[1:]


def _split_lines(units: Sequence[str], line_length: int) -> list[str]:
    """Return one line if that is enough, and otherwise the two lines that are closest in length."""
    text = "".join(units).strip()
    if len(text) <= line_length or len(units) == 1:
        return [text]
    offset = min(accumulate(map(len, units[:-1])), key=lambda offset: abs(2 * offset - len(text)))
    return [text[:offset].strip(), text[offset:]]
