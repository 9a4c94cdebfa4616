"""Error rates on a user's transcripts."""

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.scoring.factory import create_task

SENTENCES = st.lists(st.sampled_from(["a", "bb", "abc"]), min_size=1, max_size=6).map(" ".join)


def score_texts(*text_pairs):
    pairs = [(Utterance("a", text=reference), hypothesis) for reference, hypothesis in text_pairs]
    task = create_task("text", CorpusFacts(), references=[utterance for utterance, _ in pairs])
    return task, task.compute_metrics(pairs)


@given(SENTENCES, SENTENCES)
def test_rates_match_jiwer_on_text_without_capitals_and_punctuation(reference, hypothesis):
    written_reference = reference.capitalize() + "."
    task, metrics = score_texts((written_reference, hypothesis))
    assert task.headline_metrics == ("wer", "cer", "wer_strict")
    assert metrics["wer"] == pytest.approx(100 * jiwer.wer(reference, hypothesis))
    assert metrics["cer"] == pytest.approx(100 * jiwer.cer(reference, hypothesis))
    assert metrics["wer_strict"] == pytest.approx(100 * jiwer.wer(written_reference, hypothesis))


def test_wrong_vowel_mark_is_an_error():
    assert score_texts(("दिन है", "दान है"))[1]["wer"] == 50


def test_unspaced_script_is_ranked_by_cer_without_spaces():
    task, metrics = score_texts(("打开车门。", "打开 车窗"))
    assert task.headline_metrics[0] == task.select_metric("wer") == "cer"
    assert metrics["cer"] == 25


def test_words_for_an_empty_transcript_are_insertions():
    _, metrics = score_texts(("turn it off now", "turn it off now"), ("", "thank you"), ("", ""))
    assert (metrics["wer"], metrics["words"], metrics["insertions"]) == (50, 4, 2)


def test_missing_prediction_counts_as_deletions():
    assert score_texts(("go on", None))[1]["deletions"] == 2
