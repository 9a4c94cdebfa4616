"""The generated SLURP sample."""

import json

import pytest

from tests.utils.corpus_fixtures import prepare_corpus
from voxrepro.synthetic import generate_sample

OPENING_AND_CLOSING_WORDS = {"please", "hey", "okay", "assistant", "thanks"}


@pytest.fixture(name="sample_directory", scope="module")
def generate_slurp_sample(tmp_path_factory):
    directory = tmp_path_factory.mktemp("slurp")
    generate_sample("slurp", directory)
    return directory


@pytest.fixture(name="splits", scope="module")
def prepare_slurp_sample(sample_directory):
    return prepare_corpus("slurp", sample_directory)


def collect_voices(utterances):
    return {utterance.id.removesuffix(".flac").split("-")[2] for utterance in utterances}


def collect_sentences(utterances):
    return {
        tuple(word for word in utterance.text.split() if word not in OPENING_AND_CLOSING_WORDS)
        for utterance in utterances
    }


@pytest.mark.parametrize("split", ["valid", "test"])
def test_held_out_voices_and_sentences_are_not_in_training(splits, split):
    assert not collect_voices(splits[split]) & collect_voices(splits["train"])
    assert not collect_sentences(splits[split]) & collect_sentences(splits["train"])


def test_sample_has_enough_voices_intents_and_slot_types(splits):
    assert len(collect_voices(splits["train"])) >= 20
    assert len({utterance.intent for utterance in splits["test"]}) >= 20
    assert len({entity.type for utterance in splits["test"] for entity in utterance.entities}) >= 10


def test_entity_spans_match_the_sentence_annotation(sample_directory):
    for record in map(json.loads, (sample_directory / "test.jsonl").read_text().splitlines()):
        words = record["sentence"].split()
        for entity in record["entities"]:
            filler = " ".join(words[index] for index in entity["span"])
            assert f"[{entity['type']} : {filler}]" in record["sentence_annotation"]
