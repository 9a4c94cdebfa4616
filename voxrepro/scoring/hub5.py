"""Hypothesis filtering for the Hub5 evaluations, and the CTM file that NIST's scoring tools take as input."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from voxrepro.data.manifest import Utterance

_HESITATIONS = frozenset("uh um eh mm hm ah huh ha er oof hee ach eee ew".split())  # noqa: SIM905
# Any other character is NIST's notation, or is rejected by its CTM validator.
_INVALID_CHARACTER = re.compile(r"[^A-Za-z'-]")
_INVALID_WORD_PLACEHOLDER = "unwritable"  # is scored as an error
_EMPTY_CHANNEL_FIELDS = "0.000 0.000 @"


def remove_noise_tags(text: str) -> str:
    """Return `text` without bracketed tags, such as [noise] and [laughter]."""
    return " ".join(word for word in text.split() if not (word.startswith("[") and word.endswith("]")))


def filter_scored_words(text: str) -> list[str]:
    """Return a hypothesis's words without noise tags, hesitations and fragments, as Kaldi filters them.

    These are optional in the reference, so they can only add errors. A word that is invalid in a CTM file is replaced.
    """
    return [
        _INVALID_WORD_PLACEHOLDER if _INVALID_CHARACTER.search(word) else word
        for word in remove_noise_tags(text).split()
        if word.lower() not in _HESITATIONS and not word.endswith("-")
    ]


def format_ctm(transcripts: Iterable[tuple[Utterance, str]]) -> str:
    """Return a CTM file. The model predicts no word times, so each segment's duration is divided evenly."""
    sorted_transcripts = sorted(transcripts, key=lambda pair: (_get_channel_key(pair[0]), pair[0].start))
    lines = []
    for channel, channel_transcripts in groupby(sorted_transcripts, key=lambda pair: _get_channel_key(pair[0])):
        timed_words = list(_format_timed_words(channel_transcripts)) or [_EMPTY_CHANNEL_FIELDS]
        lines += [f"{channel} {timed_word}\n" for timed_word in timed_words]
    return "".join(lines)


def _get_channel_key(utterance: Utterance) -> str:
    """Return the recording and the channel: "en_4156 A" for the id en_4156-A_357.64-359.64."""
    return " ".join(utterance.id.rpartition("_")[0].rsplit("-", 1))


def _format_timed_words(transcripts: Iterable[tuple[Utterance, str]]) -> Iterator[str]:
    """Yield "start duration word" for each scored word of one channel."""
    end = 0.0
    for utterance, text in transcripts:
        words = filter_scored_words(text)
        start = max(utterance.start, end)  # sclite assigns the overlap of two segments to the earlier one
        end = max(utterance.end or 0, start)
        duration = (end - start) / max(len(words), 1)
        yield from (f"{start + index * duration:.3f} {duration:.3f} {word}" for index, word in enumerate(words))
