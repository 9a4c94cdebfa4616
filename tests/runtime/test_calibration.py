"""Confidence calibration."""

import math

import numpy as np
import pytest

from voxrepro.runtime.calibration import Calibration, Evidence, Example
from voxrepro.runtime.domain import DomainScores


def test_calibration_recovers_the_probability_of_a_correct_prediction():
    generator = np.random.default_rng(0)
    costs = generator.uniform(0.05, 1, 4000)
    probabilities = 1 / (1 + (costs / 0.4) ** 3)
    labels = generator.random(4000) < probabilities
    calibration = Calibration.fit_parameters(list(map(Example, (Evidence(-cost, 5) for cost in costs), labels)))
    confidences = [calibration.compute_confidence(Evidence(-cost, 5)) for cost in costs[:50]]
    assert confidences == pytest.approx(probabilities[:50], abs=0.03)


@pytest.mark.parametrize("accuracy", [0, 1])
def test_calibration_on_few_identical_labels_is_smoothed_and_monotonic(accuracy):
    calibration = Calibration.fit_parameters([Example(Evidence(-0.1 - index / 100, 3), accuracy) for index in range(8)])
    assert calibration.compute_confidence(Evidence(-0.13, 3)) == pytest.approx(0.1 + 0.8 * accuracy, abs=0.02)
    low, middle, high = (calibration.compute_confidence(Evidence(score, 3)) for score in (-math.inf, -2, 0))
    assert low < middle < high


def test_ranking_examples_raise_a_slope_and_keep_the_mean_confidence():
    generator = np.random.default_rng(0)
    examples = [
        Example(Evidence(-cost, 5, DomainScores(similarity, 0, 1)), generator.random() > cost)
        for cost, similarity in generator.uniform((0.05, 0.5), 1, (500, 2))
    ]
    unknown = [Example(evidence._replace(domain=DomainScores(0, 0, 1)), 0) for evidence, _, _ in examples]
    calibration = Calibration.fit_parameters(examples, unknown)
    assert calibration.similarity_slope > Calibration.fit_parameters(examples).similarity_slope + 1
    mean_confidence = np.mean([calibration.compute_confidence(example.evidence) for example in examples])
    assert mean_confidence == pytest.approx(np.mean([example.accuracy for example in examples]), abs=0.01)
