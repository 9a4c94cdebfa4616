"""The Unicode form of text, the keys of sentences and the normalization of transcripts."""

# ruff: noqa: RUF001

import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro import UserError
from voxrepro.data.text_normalization import (
    clean_text,
    locate_words,
    normalize_sentence,
    normalize_transcripts,
    split_words,
    validate_sentence,
)

TEXTS = st.text("ae\u0301 .1\u200b\u200c\u200d\u00ad\ufeff\ufe0fمیक्ष👩❤か\u3099\u1100\u1161", max_size=12)


@pytest.mark.parametrize(
    "text", ["\ufeffcafé", "ca\u200bfe\u0301", "ca\u00adfé\u200e", "c\u200dafé\u200c", "cafe\u2060\u0301"]
)
def test_invisible_characters_are_removed_and_accents_composed(text):
    assert clean_text(text) == "caf\u00e9"


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cروم",
        "क्\u200dष",
        "അവന്\u200d",
        "👩🏽\u200d🚒",
        "❤\ufe0f\u200d🔥",
        "1\ufe0f\u20e3",
        "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
    ],
)
def test_joiners_and_selectors_that_are_content_are_kept(text):
    assert clean_text(text) == text


@given(TEXTS)
def test_words_are_those_of_clean_text_with_offsets_in_original_text(text):
    words = locate_words(text)
    assert [word.folded for word in words] == split_words(text)
    assert clean_text(unicodedata.normalize("NFD", text)) == clean_text(text)
    assert all(first.end <= second.start for first, second in pairwise(words))
    for word in words:
        assert clean_text(text[word.start : word.end]).strip("\u200c\u200d\ufe0f") in word.folded


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("go to -3", "go to 3"),
        ("teach me f#", "teach me f"),
        ("c++", "c"),
        ("🔥", "🧊"),
        ("fine 🙂", "fine 🙁"),
        ("fine :)", "fine :("),
        ("pay $9", "pay €9"),
        ("add 10%", "add 10"),
        ("add 1.5", "add 1 5"),
        ("add .5", "add 5"),
        ("?", "!"),
    ],
)
def test_symbols_distinguish_sentences(first, second):
    assert normalize_sentence(first) != normalize_sentence(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Don’t stop!", "don't  stop"),
        ("Irmak İzmir", "ırmak izmir"),
        ("go to −3.", "go to -3"),
        ("a B-52", "a b 52"),
        ("❤\ufe0f", "❤"),
        ("你好，世界。", "你好世界"),
    ],
)
def test_case_and_punctuation_do_not_distinguish_sentences(first, second):
    assert normalize_sentence(first) == normalize_sentence(second)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“We’re well-known,” she said—twice.", "we're well known she said twice"),
        ("It's -3.5, or 20% of $1,200 at 9:30.", "it's -3.5 or 20% of $1,200 at 9:30"),
        ("'Tis the dogs' [noise]", "tis the dogs noise"),
        ("मुझे किताब दीजिए।", "मुझे किताब दीजिए"),
        ("วันนี้อากาศดี!", "วันนี้อากาศดี"),
        ("はい、コーヒーです。", "はいコーヒーです"),
        ("¿Qué tal? STRAẞE", "qué tal strasse"),
        ("Işığı İndir", "ışığı indir"),
        ("Ինչպե՞ս ես։", "ինչպես ես"),
    ],
)
def test_transcript_loses_only_case_and_punctuation(text, expected):
    assert normalize_transcripts(text, expected) == (expected, expected)


def test_sentence_of_invisible_characters_is_empty():
    with pytest.raises(UserError, match="is empty"):
        validate_sentence("\u200b\ufeff ", "The text")
