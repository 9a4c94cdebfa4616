"""The Unicode form, word segmentation and normalization of text in any script."""

# ruff: noqa: RUF001, RUF002, RUF003

import unicodedata
from typing import NamedTuple

import regex

from voxrepro.utils.errors import UserError

MAX_WORDS = 500  # SLURP's longest sentence has 61

_FLAGS = regex.VERSION1 | regex.VERBOSE

# In a script written without spaces, each character is a word. So is each punctuation mark and each symbol.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD_PATTERN = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]+|\S\p{{M}}*", _FLAGS)

_INVISIBLE_PATTERN = regex.compile(
    r"""
    (?=\p{Default_Ignorable_Code_Point})
    (?!  # These are content:
        # a joiner (ZWNJ, ZWJ) inside a word of a script that spells with them, such as Persian or Hindi
        (?<=[\p{L}--[\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Common}]]\p{M}*)
        [\u200c\u200d]+[\p{L}\p{M}]
        | (?<=\p{ccc=Virama})[\u200c\u200d]
        | (?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d\p{Extended_Pictographic}
        | (?<=[\p{Emoji}\p{Han}\p{Mongolian}])[\p{Variation_Selector}\u180e](?<!\p{ASCII}.(?!\u20e3))
        | (?<=\U0001f3f4[\U000e0020-\U000e007e]*)[\U000e0020-\U000e007f]  # the tags of a regional flag
    ).
    """,
    _FLAGS,
)

_PUNCTUATION_PATTERN = regex.compile(
    r"""
    (?:  # These are content:
        (?<=\d)[\p{P}--[，、。]](?=\d)  # 3.5, 12:30, 3-4
        | (?<![\p{L}\p{M}\p{P}])\.(?=\d)  # .5
        | (?<![\p{Latin}\p{Greek}\p{Cyrillic}\p{Hebrew}\-])-(?=[.\p{Sc}]?\d)  # -5, but not covid-19
        | (?<!\S)[:;]-?[()](?!\w)  # an emoticon
    )(*SKIP)(*FAIL)
    | [\p{P}`´--[\#%&@*/\\§‰٪′″]]
    """,
    _FLAGS,
)

# In a transcript, these marks are part of a word: don't, col·legi, and the Hebrew geresh and gershayim.
_WORD_INTERNAL_MARK_PATTERN = regex.compile(r"(?<=[\p{L}\p{M}\d])['·׳״](?=\p{L})")
_UNSPACED_PATTERN = regex.compile(rf"[{_UNSPACED_SCRIPTS}ー]")
_OPTIONAL_SPACE_PATTERN = regex.compile(rf"(?<={_UNSPACED_PATTERN.pattern}) | (?={_UNSPACED_PATTERN.pattern})")

_CHARACTER_VARIANTS = str.maketrans(
    {
        **{chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F) if chr(code) != ","},  # full-width ASCII
        **dict.fromkeys("’ʼ", "'"),
        **dict.fromkeys("‐‑–−", "-"),
        **dict.fromkeys("\ufe0e\ufe0f", ""),  # select the text or emoji style of one symbol
    }
)


class Word(NamedTuple):
    """A word and its span of character offsets in the sentence."""

    folded: str  # in lower case and NFC; trained models depend on this form
    start: int
    end: int


def clean_text(text: str) -> str:
    """Return `text` in NFC, without invisible characters such as byte order marks, zero-width spaces and soft hyphens.

    Every text and label is converted to this form where it enters. Whitespace is unchanged.
    """
    return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE_PATTERN.sub("", text))


def fold_text(text: str) -> str:
    """Return the key for case-insensitive comparison. Turkish ı equals i, since I is the capital of both."""
    return _fold_case(text).replace("ı", "i")


def locate_words(text: str) -> list[Word]:
    """Return the words of `clean_text(text)`, with their offsets in `text` itself."""
    invisible_indices = set() if text.isascii() else {match.start() for match in _INVISIBLE_PATTERN.finditer(text)}
    indices = [index for index in range(len(text)) if index not in invisible_indices]
    matches = _WORD_PATTERN.finditer("".join(text[index] for index in indices))
    return [Word(_fold_word(match[0]), indices[match.start()], indices[match.end() - 1] + 1) for match in matches]


def split_words(text: str) -> list[str]:
    return [_fold_word(word) for word in _WORD_PATTERN.findall(clean_text(text))]


def normalize_sentence(text: str) -> str:
    """Return the key by which sentences are compared: their case-folded words, symbols and emoji.

    Punctuation is omitted, except in a number or if the sentence has nothing else.
    """
    folded_text = fold_text(text)
    if text.isascii() and (plain_text := folded_text.rstrip(".?!")).replace(" ", "").isalnum():  # the fast path
        return " ".join(plain_text.split())
    words = _WORD_PATTERN.findall(_PUNCTUATION_PATTERN.sub(" ", folded_text))
    return " ".join(words or _WORD_PATTERN.findall(folded_text))


def normalize_transcripts(reference: str, hypothesis: str) -> tuple[str, str]:
    """Return both transcripts case-folded and without punctuation, for WER and CER.

    Combining marks, symbols, numbers and apostrophes inside words are kept. A hyphen separates words.
    """
    if {"ı", "İ"} & set(clean_text(reference + hypothesis)):  # in Turkish and Azerbaijani, I is the capital of ı
        reference, hypothesis = (clean_text(text).replace("I", "ı") for text in (reference, hypothesis))
    return _normalize_transcript(reference), _normalize_transcript(hypothesis)


def normalize_ctc_target(text: str, has_dotless_i: bool) -> str:
    """Return `text` in lower case, without the punctuation that WER ignores. Unlike casefold, it keeps ß and ς."""
    text = clean_text(text).translate(_CHARACTER_VARIANTS).replace("İ", "i")
    return _remove_punctuation((text.replace("I", "ı") if has_dotless_i else text).lower())


def remove_optional_spaces(text: str) -> str:
    """Return `text` with its whitespace collapsed, and with none beside a character of an unspaced script."""
    return str(_OPTIONAL_SPACE_PATTERN.sub("", " ".join(text.split())))


def is_unspaced_text(text: str) -> bool:
    """Return whether most words of `text` are characters of a script that is written without spaces."""
    return 2 * len(_UNSPACED_PATTERN.findall(text)) > sum(word[0].isalpha() for word in _WORD_PATTERN.findall(text))


def validate_sentence(text: str, name: str) -> None:
    """Raise a `UserError`, whose message starts with `name`, if `text` is empty or too long."""
    if len(text) > 100 * MAX_WORDS or len(words := split_words(text)) > MAX_WORDS:
        raise UserError(f"{name} exceeds the limit of {MAX_WORDS} words. Split it into sentences.")
    if not words:
        raise UserError(f"{name} is empty. Give a sentence.")


def _normalize_transcript(text: str) -> str:
    return _remove_punctuation(_fold_case(text))


def _remove_punctuation(text: str) -> str:
    def replace_punctuation(match: regex.Match[str]) -> str:
        index = match.start()
        if _WORD_INTERNAL_MARK_PATTERN.match(match.string, index):
            return str(match[0])
        is_armenian_accent = match[0] in "՛՜՞"  # is written inside a word
        return "" if is_armenian_accent or _UNSPACED_PATTERN.search(match.string, max(index - 1, 0), index + 2) else " "

    return " ".join(_PUNCTUATION_PATTERN.sub(replace_punctuation, text).split())


def _fold_case(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded_text = clean_text(text).translate(_CHARACTER_VARIANTS).casefold()
    return unicodedata.normalize("NFC", folded_text.replace("i\N{COMBINING DOT ABOVE}", "i"))


def _fold_word(word: str) -> str:
    return unicodedata.normalize("NFC", word).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
