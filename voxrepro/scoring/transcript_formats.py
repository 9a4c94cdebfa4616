"""Detection of the format of transcript files."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

from voxrepro.data.nist.stm import iterate_content_lines
from voxrepro.data.text_files import read_text
from voxrepro.data.text_normalization import clean_text
from voxrepro.scoring.nist_files import TRN_LINE
from voxrepro.utils.errors import UserError

TextFormat = Literal["kaldi", "plain"]
TranscriptFormat = Literal["trn", "stm", "ctm", "jsonl", "kaldi", "plain"]

# A transcript of digits also has numbers in the fields of the times, but has no decimals and no words beside them.
_STM_LINE = re.compile(r"\S+\s+\S+\s+(\S*[^\d\s]\S*\s+[\d.,]+|\S+\s+\d*\.\d+)\s+[\d.,]+(\s.*)?")
_CTM_LINE = re.compile(r"\S+\s+\S+\s+([\d.]+\s+[\d.]+\s+[^\d\s]|\d*\.\d+\s+[\d.]+\s+\S).*")
_UTTERANCE_ID = re.compile(r"\S*([^\W\d][-.]?\d+|\d[-_]\w+[-_]\w+|\d{3}[-_]\w+|\w_\w|\w/\w+\.\w)\S*|0\d+", re.ASCII)
_UNSUPPORTED_SUFFIXES = (".csv", ".xlsx", ".parquet", ".srt", ".vtt")
_MIN_SORTED_LINE_COUNT = 4  # the first words of fewer lines are often in alphabetical order by chance


def detect_structured_format(path: Path) -> TranscriptFormat | None:
    """Return the format that the file's suffix or syntax determines, or None for Kaldi's `text` and plain lines."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise UserError(f"{path} is a {path.suffix} file. Pass JSON Lines, Kaldi's text, plain lines, TRN, STM or CTM.")
    lines = [line for _, line in iterate_content_lines(read_text(path), path)]
    if path.suffix.lower() in (".json", ".jsonl") or _matches_majority(re.compile(r'\{\s*"').match, lines):
        return "jsonl"
    patterns: dict[TranscriptFormat, re.Pattern[str]] = {"trn": TRN_LINE, "stm": _STM_LINE, "ctm": _CTM_LINE}
    by_suffix = (name for name in reversed(patterns) if f".{name}" in suffixes)
    by_syntax = (name for name, pattern in patterns.items() if _matches_majority(pattern.fullmatch, lines))
    return next(by_suffix, None) or next(by_syntax, None)


def detect_text_format(
    path: Path, other_ids: Sequence[str], other_first_words: Sequence[str], option: str
) -> TextFormat:
    """Return whether each line starts with an utterance id. If that is uncertain, raise a UserError naming `option`.

    The other file of the pair has `other_ids` if its format is known, and `other_first_words` if not.
    """
    first_words = read_first_words(path)
    known_ids = set(map(get_id_stem, other_ids))
    if not first_words:
        return "kaldi" if other_ids else "plain"
    if _matches_majority(lambda word: get_id_stem(word) in known_ids, first_words):
        return "kaldi"
    is_unique = len(set(first_words)) == len(first_words)
    has_several_lines = max(len(first_words), len(other_first_words)) > 1
    if all(map(_UTTERANCE_ID.fullmatch, first_words)) and (has_several_lines or path.name == "text"):
        return "kaldi"
    has_id_syntax = _matches_majority(re.compile(r"\S*[\d_]").match, first_words) and is_unique
    is_uncertain = (
        has_id_syntax
        or _matches_majority(_UTTERANCE_ID.fullmatch, first_words)
        or (is_unique and (path.name == "text" or _is_possible_join_key(first_words, other_first_words)))
    )
    if is_uncertain:
        raise UserError(
            f"{path} is ambiguous: the first word of each line, such as {first_words[0]!r}, may be an utterance id or "
            f"part of the transcript. Pass {option} kaldi if it is an id, or {option} plain if not."
        )
    return "plain"


def read_first_words(path: Path) -> list[str]:
    return [line.split()[0] for line in clean_text(read_text(path)).split("\n") if line.strip()]


def get_id_stem(utterance_id: str) -> str:
    """Return the id without a directory or a file suffix, in lower case: `utt1` for /data/UTT1.wav."""
    return re.sub(r".*[/\\]|\.[a-z][a-z\d]{1,3}$", "", utterance_id.lower())


def _is_possible_join_key(words: Sequence[str], other_words: Sequence[str]) -> bool:
    """Return whether both files start their lines with the same words, which are reordered or are sorted like ids."""
    if len(words) < 2 or not other_words or not (set(words) <= set(other_words) or set(other_words) <= set(words)):
        return False
    if len(set(other_words)) < len(other_words):
        return False
    is_reordered = len(words) == len(other_words) and words != other_words
    has_id_shape = len(words) >= _MIN_SORTED_LINE_COUNT or len({word[:-1] for word in words}) == 1
    return is_reordered or (has_id_shape and list(words) == sorted(words))


def _matches_majority(predicate: Callable[[str], object], items: Collection[str]) -> bool:
    return 2 * sum(bool(predicate(item)) for item in items) > len(items)
