"""SLURP's metrics."""

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.semantics import Entity, Semantics
from voxrepro.scoring.slu import SemanticFrame, compute_slu_metrics
from voxrepro.scoring.slurp_files import read_frame_pairs

METRIC_NAMES = ["scenario_accuracy", "action_accuracy", "intent_accuracy", "span_f1", "word_f1", "char_f1", "slu_f1"]
OFFICIAL_METRICS = {
    "multi_slurp_hermit": [85.686, 81.417, 78.334, 64.157, 69.345, 72.390, 70.835],
    "gold_hermit": [90.148, 86.987, 84.835, 78.191, 81.088, 81.678, 81.382],
}
FILLERS = st.lists(st.sampled_from(["ten", "am", "two", "tan"]), min_size=1, max_size=4).map(" ".join)
ENTITY_LISTS = st.lists(st.tuples(st.sampled_from(["time", "date"]), FILLERS), min_size=1, max_size=4)


def build_frame(*entities, intent="alarm_set"):
    return SemanticFrame.convert_semantics(Semantics(intent, tuple(Entity(*entity) for entity in entities)))


@pytest.mark.parametrize("system", OFFICIAL_METRICS)
def test_metrics_of_published_systems_match_the_official_script(shared_data, system):
    predictions_path = shared_data / f"slurp/predictions/{system}_predictions.jsonl"
    pairs = read_frame_pairs(shared_data / "slurp/test.jsonl", predictions_path, skip_missing=True)
    metrics = compute_slu_metrics(pairs)
    assert [metrics[name] for name in METRIC_NAMES] == pytest.approx(OFFICIAL_METRICS[system], abs=0.001)


def test_metrics_of_a_partial_match_follow_the_definition():
    reference = build_frame(("time", "ten am"), ("time", "noon"), ("date", "today"))
    prediction = build_frame(("time", "ten pm"), ("place", "rome"), intent="alarm_query")
    # One match, with word distance 1/2 and character distance 1/6, each counted twice. One spurious entity, two missed.
    assert compute_slu_metrics([(reference, prediction)]) == {
        "word_f1": pytest.approx(200 / (2 + 1 + 3)),
        "char_f1": pytest.approx(200 / (2 + 1 / 3 + 3)),
        "slu_f1": pytest.approx(400 / (4 + 1 + 1 / 3 + 6)),
        "span_f1": 0,
        "scenario_accuracy": 100,
        "action_accuracy": 0,
        "intent_accuracy": 0,
        "exact_match": 0,
    }


@given(FILLERS, FILLERS)
def test_word_distance_is_the_word_error_rate(reference, prediction):
    metrics = compute_slu_metrics([(build_frame(("time", reference)), build_frame(("time", prediction)))])
    assert metrics["word_f1"] == pytest.approx(100 / (1 + jiwer.wer(reference, prediction)))


@given(ENTITY_LISTS, st.randoms())
def test_metrics_of_a_correct_prediction_are_independent_of_entity_order(entities, generator):
    prediction = build_frame(*generator.sample(entities, len(entities)))
    assert set(compute_slu_metrics([(build_frame(*entities), prediction)]).values()) == {100}


@given(ENTITY_LISTS)
def test_duplicated_entity_is_a_false_positive(entities):
    metrics = compute_slu_metrics([(build_frame(*entities), build_frame(*entities, entities[0]))])
    assert metrics["exact_match"] == 0
    assert metrics["slu_f1"] == pytest.approx(200 * len(entities) / (2 * len(entities) + 1))
