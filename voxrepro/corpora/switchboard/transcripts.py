"""The Mississippi State transcripts of Switchboard: parsing, and removal of their markup."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from voxrepro.corpora.switchboard.releases import ReleaseFiles
from voxrepro.data.manifest import Utterance
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import MissingDownloadError, UserError

NOISE_TAGS = ("[noise]", "[laughter]", "[vocalized-noise]")
_SILENT_TAGS = ("[silence]", "<b_aside>", "<e_aside>")
_LINE_PATTERN = re.compile(r"(\S+)\s+(\d+\.?\d*)\s+(\d+\.?\d*)\b(.*)")
_MARKUP_RULES = [
    (re.compile(r"^\[laughter-(.+)\]$", re.IGNORECASE), r"\1"),  # a word spoken while laughing
    (re.compile(r"^\[?([^/]+)/.+\](-?)$"), r"\1\2"),  # a mispronunciation: [spoken/intended]
    (re.compile(r"-?\[[^\]]*\]-?"), "-"),  # the unspoken part of a partial word
    (re.compile(r"[{}]|_\d"), ""),  # a coinage, and a pronunciation variant
]
_ALPHABET_PHONES = (
    "ey,b iy,s iy,d iy,iy,eh f,jh iy,ey ch,ay,jh ey,k ey,eh l,eh m,eh n,ow,p iy,k y uw,aa r,eh s,t iy,y uw,v iy,"
    "d ah b ax l y uw,eh k s,w ay,z iy"
)
_LETTER_PRONUNCIATIONS = dict(zip("abcdefghijklmnopqrstuvwxyz", _ALPHABET_PHONES.split(","), strict=True))
_SUFFIX_PRONUNCIATIONS = {"": ("",), "'s": (" s", " z"), "s": (" s", " z")}
_SYMBOL_WORD_PATTERN = re.compile(r"([a-z]{1,2}&[a-z]{1,2}|[a-z]?(?:\d|\d0\d)[a-z]?)('s)?")
_SYMBOL_NAMES = dict(zip("0123456789&", "oh one two three four five six seven eight nine and".split(), strict=True))  # noqa: SIM905


def read_calls(releases: ReleaseFiles) -> dict[str, list[Utterance]]:
    """Return, by call id, the segments whose cleaned transcript is not empty."""
    if not releases.get_files("transcript"):
        raise MissingDownloadError(
            f"{releases.corpus_path} contains no swb_ms98_transcriptions. Run dvc repro to download them."
        )
    if not releases.get_files("dictionary"):
        raise UserError(
            f"The transcripts in {releases.corpus_path} lack sw-ms98-dict.text. Copy their complete directory."
        )
    clean_text = build_text_cleaner(read_text(releases.get_single_file("dictionary")))
    utterances_by_call = defaultdict(list)
    for side_id, transcript_path in releases.get_files("transcript").items():
        call_id = side_id[:-1]
        channel_name = side_id[-1].upper()
        channel = "AB".index(channel_name)
        speaker = f"sw{call_id}{channel_name}"
        audio_path = releases.get_recording_path("call", call_id, f"sw0{call_id}.sph")
        for segment_id, start, end, raw_text in _read_segments(transcript_path):
            if text := clean_text(raw_text):
                utterances_by_call[call_id].append(
                    Utterance(segment_id, audio_path, start, end, channel, speaker, text)
                )
    return utterances_by_call


def build_text_cleaner(dictionary: str) -> Callable[[str], str]:
    """Return a function that removes markup, converts to lower case, and spells out acronyms.

    `dictionary` is the text of the pronunciation dictionary, which determines the words that are acronyms.
    """
    entries = filter(None, map(str.split, dictionary.splitlines()))
    spellings = {word: _expand_acronym(word.lower(), " ".join(phones).lower()) for word, *phones in entries}
    # `US` and `us` are two entries. A word in a letter case that the dictionary lacks uses the entry that it has.
    caseless_spellings = {word.lower(): spelling for word, spelling in sorted(spellings.items())}

    @cache
    def normalize_word(word: str) -> str:
        if word.lower() in NOISE_TAGS:
            return word.lower()
        if word.lower() in _SILENT_TAGS:
            return ""
        for pattern, replacement in _MARKUP_RULES:
            word = pattern.sub(replacement, word)
        default_spelling = word.lower() if word.strip("-") else ""
        return expand_symbols(spellings.get(word) or caseless_spellings.get(word.lower()) or default_spelling)

    return lambda text: " ".join(filter(None, map(normalize_word, text.split())))


def expand_symbols(word: str) -> str:
    """Return a word such as at&t, v8 or 401k as it is spoken, since a reference can contain no digit or &.

    A number with several readings, such as 747, is returned unchanged.
    """
    match = _SYMBOL_WORD_PATTERN.fullmatch(word)
    if not match:
        return word
    return " ".join(_SYMBOL_NAMES.get(character, character) for character in match[1]) + (match[2] or "")


def _expand_acronym(word: str, pronunciation: str) -> str:
    """Return `word` as separate letters if it is pronounced as its letters, with or without a suffix s."""
    for suffix, suffix_pronunciations in _SUFFIX_PRONUNCIATIONS.items():
        if not word.endswith(suffix):
            continue
        letters = word.removesuffix(suffix)
        letter_phones = " ".join(_LETTER_PRONUNCIATIONS.get(letter, "?") for letter in letters)
        if any(pronunciation == letter_phones + suffix_phones for suffix_phones in suffix_pronunciations):
            return " ".join(letters) + ("'s" if suffix else "")  # eval2000 also writes a plural with an apostrophe
    return word


def _read_segments(path: Path) -> Iterator[tuple[str, float, float, str]]:
    """Yield the id, the start and end in seconds, and the raw text of each line of a transcript."""
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := _LINE_PATTERN.fullmatch(line.strip()):
            yield match[1], float(match[2]), float(match[3]), match[4]
        elif line.strip():
            raise UserError(f"{path}, line {line_number} is not an id, a start, an end and words. Copy the file again.")
