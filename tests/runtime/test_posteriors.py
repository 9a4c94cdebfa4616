"""The margins of intents and slots."""

import math

import pytest

from voxrepro.data.semantics import Entity, Semantics
from voxrepro.runtime.calibration import Calibration, LogisticModel
from voxrepro.runtime.posteriors import add_margins
from voxrepro.runtime.results import Hypothesis, RecognitionResult

TEA = Entity("drink", "tea")
RESULTS = [
    RecognitionResult(semantics, Hypothesis.create_from_total([1, 2], math.log(probability), False))
    for semantics, probability in [
        (Semantics("order", (TEA, Entity("size", "big"))), 0.4),
        (Semantics("order", (TEA, Entity("size", "small"))), 0.3),
        (Semantics("order"), 0.1),
        (Semantics("cancel"), 0.05),
    ]
]


def test_margin_is_log_odds_of_hypotheses_with_and_without_the_item():
    best, _ = add_margins(RESULTS, rival_count=3)[:2]
    assert [math.exp(margin) for margin in best.margins] == pytest.approx([0.8 / 0.1, 0.7 / 0.2, 0.4 / 0.5])


def test_each_part_has_its_own_confidence_and_none_is_below_the_whole():
    by_margin = LogisticModel(mean_slope=0, margin_slope=1)
    calibration = Calibration(mean_slope=0, intent=by_margin, slot=by_margin)
    fields = add_margins(RESULTS, rival_count=3)[0].serialize_fields(calibration)
    assert fields["confidence"] == 0.5
    assert fields["intent_confidence"] == pytest.approx(8 / 9, abs=1e-4)
    assert [entity["confidence"] for entity in fields["entities"]] == pytest.approx([7 / 9, 0.5], abs=1e-4)
