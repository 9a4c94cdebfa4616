"""Alignment of intents and entities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.evaluation.alignments import count_errors
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.slu_task import SLUTask

ENTITIES = st.builds(Entity, st.sampled_from("xy"), st.sampled_from("12"))
SEMANTICS = st.builds(Semantics, st.sampled_from("ab"), st.lists(ENTITIES, max_size=3).map(tuple))


@given(SEMANTICS, SEMANTICS)
def test_alignment_has_every_token_and_is_error_free_only_for_an_exact_match(reference, prediction):
    task = SLUTask()
    pair = (Utterance("a", **reference._asdict()), prediction)
    alignment = task.align_tokens(pair)
    assert task.compute_metrics([pair])["exact_match"] == (0 if count_errors(alignment) else 100)
    assert sum(token is not None for token, _ in alignment) == 1 + len(reference.entities)
    assert sum(token is not None for _, token in alignment) == 1 + len(prediction.entities)


@pytest.mark.parametrize(("is_benchmark", "expected"), [(False, 100), (True, 0)])
def test_case_of_filler_counts_only_in_a_benchmark(is_benchmark, expected):
    utterance = Utterance("a", intent="buy", entities=(Entity("tea", "Sencha", 0, 6),))
    pair = (utterance, Semantics("buy", (Entity("tea", "sencha"),)))
    task = create_task("semantics", CorpusFacts(is_benchmark=is_benchmark), references=[utterance])
    metrics = task.compute_metrics([pair])
    assert metrics["exact_match"] == metrics["span_f1"] == expected
    assert bool(count_errors(task.align_tokens(pair))) == is_benchmark


def test_corpus_without_slots_is_ranked_by_intent_accuracy():
    utterance = Utterance("a", intent="stop")
    task = create_task("semantics", CorpusFacts(), references=[utterance])
    assert task.headline_metrics[0] == task.select_metric("slu_f1") == "intent_accuracy"
    assert "slu_f1" not in task.compute_metrics([(utterance, Semantics("stop"))])
