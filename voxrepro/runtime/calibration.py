"""Confidence calibration: logistic models of the probability that a result, its intent or a slot is correct."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from voxrepro.config.base import Config
from voxrepro.runtime.domain import DomainScores

_REGULARIZATION_WEIGHT = 0.01  # of the L2 penalty that pulls the slopes toward their defaults
_MIN_MEAN_SLOPE = 0.1
_MIN_COST = 1e-4
_MAX_COST = 100


class Evidence(NamedTuple):
    """The inputs from which a confidence is computed."""

    log_score: float  # the hypothesis's mean over its steps
    step_count: int
    domain: DomainScores | None = None
    margin: float = 0.0  # of an intent or a slot: its log odds among the best hypotheses

    def compute_features(self) -> list[float]:
        """Return the factor of each field of `LogisticModel`."""
        mean_cost = min(max(-self.log_score, _MIN_COST), _MAX_COST)
        total_cost = mean_cost * max(self.step_count, 1)
        similarity, _, distance = self.domain or (0, 0, 1)
        return [1, -math.log(mean_cost), -math.log(total_cost), similarity, -math.log(distance), self.margin]


class Example(NamedTuple):
    """A labeled result, for fitting."""

    evidence: Evidence
    accuracy: float  # from 0 to 1
    weight: float = 1.0


class LogisticModel(Config):
    """The log odds of being correct, as a linear function of the evidence.

    The slopes multiply -log(mean cost), -log(total cost), the similarity, -log(distance) and the margin. A cost is a
    hypothesis's negative log score, as the mean or the total over its steps.
    """

    offset: float = 0.0
    mean_slope: float = 1.0
    total_slope: float = 0.0
    similarity_slope: float = 0.0
    distance_slope: float = 0.0
    margin_slope: float = 0.0

    @classmethod
    def fit_parameters(cls, examples: Sequence[Example], ranking_examples: Sequence[Example] = ()) -> Self:
        """Return the maximum likelihood fit, with no negative slope: better evidence never lowers a confidence.

        `ranking_examples` affect only the ratios of the slopes. The offset and the scale are fitted to `examples`
        alone, so that the confidence is calibrated on those.
        """
        all_examples = [*examples, *ranking_examples]
        features = np.array([example.evidence.compute_features() for example in all_examples])
        min_slopes = np.array([_MIN_MEAN_SLOPE, 0, 0, 0, 0])
        parameters = _fit_logistic_regression(features, all_examples, min_slopes)
        if ranking_examples:
            log_odds = features[: len(examples), 1:] @ parameters[1:]
            offset, scale = _fit_logistic_regression(np.c_[np.ones(len(examples)), log_odds], examples, min_slopes[:1])
            parameters = np.r_[offset, scale * parameters[1:]]
        return cls(**dict(zip(LogisticModel.model_fields, parameters.round(4).tolist(), strict=True)))

    def compute_confidence(self, evidence: Evidence) -> float:
        parameters = [getattr(self, name) for name in LogisticModel.model_fields]
        log_odds = float(np.dot(evidence.compute_features(), parameters))
        return (1 + math.tanh(log_odds / 2)) / 2  # the sigmoid, in a form that cannot overflow


class Calibration(LogisticModel):
    """The model of a whole result's confidence, with those of its intent and its slots."""

    intent: LogisticModel | None = None
    slot: LogisticModel | None = None


def _fit_logistic_regression(features: np.ndarray, examples: Sequence[Example], min_slopes: np.ndarray) -> np.ndarray:
    """Return the offset and the slopes. The first column of `features` is 1, and the first slope's default is 1."""
    from scipy import optimize, special  # slow to import, and prediction does not need it

    labels = np.array([example.accuracy for example in examples])
    weights = np.array([example.weight for example in examples])
    positive_count = weights @ labels
    negative_count = weights.sum() - positive_count
    # Platt's smoothed targets keep a small sample without errors from giving a confidence of 1.
    targets = labels * (positive_count + 1) / (positive_count + 2) + (1 - labels) / (negative_count + 2)
    defaults = np.eye(features.shape[1])[1]

    def compute_loss(parameters: np.ndarray) -> float:
        log_odds = features @ parameters
        log_likelihoods = targets * special.log_expit(log_odds) + (1 - targets) * special.log_expit(-log_odds)
        return float(_REGULARIZATION_WEIGHT * np.square(parameters - defaults)[1:].sum() - weights @ log_likelihoods)

    bounds = optimize.Bounds(np.r_[-np.inf, min_slopes], np.inf)
    return np.asarray(optimize.minimize(compute_loss, defaults, bounds=bounds).x)
