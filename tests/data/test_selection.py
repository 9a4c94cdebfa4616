"""Selecting utterances by a recipe's `data` settings."""

import pytest

from voxrepro import UserError
from voxrepro.config.recipe import DataConfig
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import HELD_OUT, Utterance
from voxrepro.data.selection import select_utterances

ASR_CONFIG = DataConfig(input="audio", target="text")


def test_missing_transcript_beside_an_intent_is_rejected_for_a_text_target():
    utterances = [Utterance("a", text="go", intent="go"), Utterance("b", intent="go")]
    with pytest.raises(UserError, match="have no text, such as b"):
        select_utterances(utterances, ASR_CONFIG, CorpusFacts(), "calls")


def test_empty_transcript_of_silence_is_kept():
    utterances = [Utterance("a", text="go"), Utterance("b")]
    assert select_utterances(utterances, ASR_CONFIG, CorpusFacts(), "calls") == utterances


@pytest.mark.parametrize(
    ("setting", "is_benchmark", "expected_ids"),
    [("auto", True, "a"), ("auto", False, "ab"), (True, False, "a"), (False, True, "ab")],
)
def test_held_out_sentences_are_dropped_on_a_benchmark_or_on_request(setting, is_benchmark, expected_ids):
    utterances = [Utterance("a", intent="play"), Utterance("b", intent="stop", subsets=(HELD_OUT,))]
    config = DataConfig(input="text", target="semantics", drop_held_out_sentences=setting)
    selected = select_utterances(utterances, config, CorpusFacts(is_benchmark=is_benchmark), "chat")
    assert [utterance.id for utterance in selected] == list(expected_ids)
