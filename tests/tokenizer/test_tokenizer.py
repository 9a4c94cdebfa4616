"""Training, saving and loading a tokenizer by its kind."""

import pytest

from tests.tokenizer.helpers import build_tokenizer, create_utterance, run_round_trip
from voxrepro import UserError
from voxrepro.corpora.slurp import read_splits
from voxrepro.scoring.predictions import write_predictions
from voxrepro.scoring.slu import compute_slu_metrics
from voxrepro.scoring.slurp_files import read_frame_pairs
from voxrepro.tokenizer import load_tokenizer, save_tokenizer


@pytest.fixture(name="slurp_splits", scope="module")
def read_slurp_splits(shared_data):
    return read_splits(shared_data / "slurp", "text")


@pytest.mark.parametrize(
    ("kind", "min_slu_f1", "max_mean_length"),
    [("unigram", 100, 7), ("bpe", 100, 7), ("char", 100, 13), ("tags", 99.5, 9)],
)
def test_slurp_test_targets_keep_slu_f1_in_round_trip(
    tmp_path, shared_data, slurp_splits, kind, min_slu_f1, max_mean_length
):
    save_tokenizer(tmp_path, build_tokenizer(slurp_splits["train"], kind=kind))
    tokenizer = load_tokenizer(tmp_path)
    utterances = slurp_splits["test"]
    predictions = [(utterance.id, run_round_trip(tokenizer, utterance), {}) for utterance in utterances]
    write_predictions(tmp_path / "predictions.jsonl", "slurp_id", predictions)
    pairs = read_frame_pairs(shared_data / "slurp/test.jsonl", tmp_path / "predictions.jsonl")
    assert compute_slu_metrics(pairs)["slu_f1"] >= min_slu_f1
    mean_length = sum(len(tokenizer.encode_target(utterance)) for utterance in utterances) / len(utterances)
    assert mean_length < max_mean_length


def test_kind_that_does_not_support_input_type_is_rejected():
    with pytest.raises(UserError, match=r"kind=tags does not support data\.input=audio with data\.target=semantics"):
        build_tokenizer([create_utterance("a")], input_type="audio", kind="tags")


@pytest.mark.parametrize("kind", ["whole", "bpe", "tags"])
def test_fillers_that_differ_in_case_are_one_value(tmp_path, kind):
    utterances = [create_utterance(filler, ("tea", filler)) for filler in ("Sencha", "SENCHA", "sencha", "Sencha")]
    save_tokenizer(tmp_path, build_tokenizer(utterances, kind=kind))
    tokenizer = load_tokenizer(tmp_path)
    assert {run_round_trip(tokenizer, utterance) for utterance in utterances} == {utterances[0].semantics}


@pytest.mark.parametrize("settings", [{"kind": "whole"}, {"kind": "char"}, {"kind": "bpe", "transcript": True}])
def test_speech_tokenizers_keep_symbols_and_fillers_inside_words(settings):
    utterances = [
        create_utterance(f"{filler}에서", ("x", filler, 0, len(filler))) for filler in ("제주", "-3", "3", "🔥")
    ]
    tokenizer = build_tokenizer(utterances, "audio", **settings)
    for utterance in utterances:
        [entity] = run_round_trip(tokenizer, utterance).entities
        assert tuple(entity) == ("x", utterance.entities[0].filler, None, None)
