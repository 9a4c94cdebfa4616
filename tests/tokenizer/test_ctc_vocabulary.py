"""The alphabet of a CTC head, adapted to a corpus."""

from types import SimpleNamespace

import pytest

from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer

ENGLISH_HEAD = ["", " ", "'", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]


@pytest.mark.parametrize(
    ("text", "is_verbatim", "expected"),
    [
        ("Don\N{RIGHT SINGLE QUOTATION MARK}t hang up, Mr. O'Neil!", False, "don't hang up mr o'neil"),
        ("« Straße », 3.5 km", False, "straße 3.5 km"),
        ("HELLO THERE.", False, "HELLO THERE"),
        ("Işık İzmir", False, "ışık izmir"),  # noqa: RUF001
        ("Καλός κόσμος;", False, "καλός κόσμος"),
        ("uh-huh [noise] th-", True, "uh-huh [noise] th-"),
        ("…", False, ""),
    ],
)
def test_target_is_the_transcript_in_one_case_without_punctuation(text, is_verbatim, expected):
    tokenizer = CTCVocabularyTokenizer.train_vocabulary([text], ENGLISH_HEAD, is_verbatim)
    assert tokenizer.decode_tokens(tokenizer.encode_target(SimpleNamespace(text=text))[:-1]) == expected


@pytest.mark.parametrize(("text", "has_head_letters"), [("café noir", True), ("привет всем ok", False)])
def test_letters_of_the_head_are_kept_only_for_a_corpus_in_its_script(text, has_head_letters):
    symbols = CTCVocabularyTokenizer.train_vocabulary([text], ENGLISH_HEAD, is_verbatim=False).symbols
    assert set(text) <= set(symbols)
    assert ("z" in symbols) == has_head_letters
