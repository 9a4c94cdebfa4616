"""The tokenizer of BIO tags, and the spelling of the fillers that it decodes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tokenizer.helpers import build_tokenizer, create_utterance, is_grammatical, run_round_trip
from voxrepro import UserError
from voxrepro.tokenizer import load_tokenizer, save_tokenizer

WORDS = st.sampled_from(["Ann's", "o'clock", "7:30", "é", "naïve", "東京", "किताब", "a@b.c"])


@given(st.lists(WORDS, min_size=3, max_size=6))
def test_filler_keeps_spelling_of_text(words):
    tokenizer = build_tokenizer([create_utterance("Ann's at ten", ("who", "Ann's"), ("when", "ten"))], kind="tags")
    entities = [("who", words[0]), ("who", " ".join(words[1:-1])), ("when", words[-1])]
    utterance = create_utterance(" ".join(words) + "!", *entities)
    assert run_round_trip(tokenizer, utterance) == utterance.semantics
    assert is_grammatical(tokenizer, tokenizer.encode_target(utterance))


def test_fillers_follow_slurp_tokenization_if_training_fillers_do():
    tokenizer = build_tokenizer([create_utterance("Ann's", ("who", "ann 's"))], kind="tags")
    utterance = create_utterance("call BOB's mum", ("who", "bob's mum"))
    assert run_round_trip(tokenizer, utterance).entities == (("who", "bob 's mum"),)


def test_one_untokenized_filler_does_not_disable_slurp_tokenization():
    held_out, *utterances = (
        create_utterance(f"Room{index} don't", ("place", f"room{index} do n't")) for index in range(30)
    )
    tokenizer = build_tokenizer([*utterances, create_utterance("Ann", ("place", "Ann"))], kind="tags")
    assert run_round_trip(tokenizer, held_out) == held_out.semantics


def test_training_spelling_of_filler_overrides_spelling_of_text():
    fillers = {"Kitchen lights on": "kitchen", "Hall off": "hall", "fly to Paris": "Paris", "fly to Rome": "Rome"}
    utterances = [create_utterance(text, ("place", filler)) for text, filler in fillers.items()]
    tokenizer = build_tokenizer(utterances[:3], kind="tags")
    for utterance in utterances:
        assert run_round_trip(tokenizer, utterance) == utterance.semantics


def test_corpus_whose_fillers_are_missing_from_text_is_rejected():
    with pytest.raises(UserError, match=r"1 of 1 training fillers cannot be tagged.*'large' .* does not occur"):
        build_tokenizer([create_utterance("a big one", ("size", "large"))], kind="tags")


def test_repeated_filler_is_tagged_at_its_offsets():
    utterance = create_utterance("six at six", ("time", "six", 7, 10))
    [entity] = run_round_trip(build_tokenizer([utterance], kind="tags"), utterance).entities
    assert entity[2:] == (7, 10)


@pytest.mark.parametrize(
    ("text", "filler"),
    [
        ("제주에서 가요", "제주"),
        ("목포로 가요", "목포"),
        ("종로 가요", "종로"),
        ("종로로 가요", "종로"),
        ("بعمان", "عمان"),
    ],
)
def test_affixes_seen_in_training_are_not_part_of_filler(tmp_path, text, filler):
    fillers = {"강릉에서 가요": "강릉", "제주로 가요": "제주", "전주로 가요": "전주", "종로에서": "종로", "بدبي": "دبي"}
    utterances = [create_utterance(sentence, ("city", city)) for sentence, city in fillers.items()]
    save_tokenizer(tmp_path, build_tokenizer(utterances, kind="tags"))
    [entity] = run_round_trip(load_tokenizer(tmp_path), create_utterance(text, ("city", filler))).entities
    assert entity.filler == text[entity.start : entity.end] == filler


def test_ending_that_is_usually_inside_the_filler_is_kept():
    fillers = {"two pears": "pear", "some hummus": "hummus", "some oats": "oats"}
    tokenizer = build_tokenizer([create_utterance(text, ("item", item)) for text, item in fillers.items()], kind="tags")
    utterance = create_utterance("some couscous", ("item", "couscous"))
    assert run_round_trip(tokenizer, utterance) == utterance.semantics


def test_offsets_refer_to_sentence_as_given():
    utterance = create_utterance("to Huế now", ("city", "Huế"))
    tokenizer = build_tokenizer([utterance], kind="tags")
    text = "\ufefft\u200bo  Hu\u00ade\u0302\u0301 now"
    [entity] = tokenizer.decode_tokens(tokenizer.encode_target(utterance)[:-1], text).entities
    assert tuple(entity) == ("city", "Huế", 6, 12)


def test_overlapping_slots_are_named():
    with pytest.raises(UserError, match=r"'city' \('Oslo'\) and 'place' \('Oslo zoo'\) overlap"):
        build_tokenizer([create_utterance("to Oslo zoo", ("city", "Oslo"), ("place", "Oslo zoo"))], kind="tags")
