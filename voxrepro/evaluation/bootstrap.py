"""95% confidence intervals by a block bootstrap, which resamples groups of utterances (Bisani and Ney, 2004)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from voxrepro.evaluation.utterance_stats import MIN_GROUP_COUNT

_RESAMPLE_COUNT = 10_000
_RESAMPLE_BATCH_SIZE = 100

MetricFractions = Sequence[tuple[float, float]]  # each utterance's contribution to a numerator and a denominator


class ConfidenceInterval(NamedTuple):
    """A point estimate and the bounds of its 95% confidence interval, in percent."""

    value: float
    low: float
    high: float


def bootstrap_score(fractions: MetricFractions, group_ids: Sequence[int]) -> ConfidenceInterval:
    """Return a metric and its interval. At 0% or 100% all resamples are equal, so Hanley's rule of three applies."""
    group_sums = _sum_by_group(fractions, group_ids)
    group_count = len(group_sums)
    value = float(_compute_percentages(group_sums.sum(axis=0)))
    low, high = _compute_bounds(_compute_percentages(_resample_groups(group_sums)), group_count)
    if low == high and value in (0, 100):
        margin = 300 / group_count
        return ConfidenceInterval(value, max(value - margin, 0), min(value + margin, 100))
    return ConfidenceInterval(value, low, high)


def bootstrap_difference(
    first_runs: Sequence[MetricFractions], second_runs: Sequence[MetricFractions], group_ids: Sequence[int]
) -> tuple[ConfidenceInterval, bool]:
    """Return the interval of the mean metric of `second_runs` minus that of `first_runs`, and its significance.

    The paired bootstrap covers the choice of test data. Welch's margin covers the choice of seeds on a side with
    several runs, and the two are added in quadrature. A difference is significant if the interval excludes 0 and the
    sides differ in at least MIN_GROUP_COUNT groups.
    """
    first_count = len(first_runs)
    # (groups, runs, 2)
    group_sums = np.stack([_sum_by_group(fractions, group_ids) for fractions in (*first_runs, *second_runs)], axis=1)

    def compute_difference(values: np.ndarray) -> np.ndarray:
        """Return the second side's mean minus the first side's, over the last axis of `values` (..., runs)."""
        return np.asarray(values[..., first_count:].mean(axis=-1) - values[..., :first_count].mean(axis=-1))

    scores = _compute_percentages(group_sums.sum(axis=0))
    difference = float(compute_difference(scores))
    low, high = _compute_bounds(compute_difference(_compute_percentages(_resample_groups(group_sums))), len(group_sums))
    if seed_margin := _compute_welch_margin(scores[:first_count], scores[first_count:]):
        low = difference - math.hypot(difference - low, seed_margin)
        high = difference + math.hypot(high - difference, seed_margin)
    differing_group_count = int((~np.isclose(compute_difference(group_sums.swapaxes(1, 2)), 0)).any(axis=1).sum())
    is_significant = differing_group_count >= MIN_GROUP_COUNT and not low <= 0 <= high
    return ConfidenceInterval(difference, low, high), is_significant


def compute_score(fractions: MetricFractions) -> float:
    return float(_compute_percentages(np.sum(fractions, axis=0)))


def _compute_welch_margin(*samples: np.ndarray) -> float:
    """Return half the width of Welch's 95% interval for a difference of means. A sample of size 1 adds no variance."""
    terms = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples if len(sample) > 1]
    if not (total_variance := sum(variance for variance, _ in terms)):
        return 0.0
    degrees_of_freedom = 1 / sum((variance / total_variance) ** 2 / degrees for variance, degrees in terms)
    return float(special.stdtrit(degrees_of_freedom, 0.975)) * math.sqrt(total_variance)


def _sum_by_group(fractions: MetricFractions, group_ids: Sequence[int]) -> np.ndarray:
    """Return each group's numerator and denominator, of shape (groups, 2)."""
    _, group_indices = np.unique(group_ids, return_inverse=True)
    return np.stack([np.bincount(group_indices, column) for column in np.transpose(fractions)], axis=1)


def _resample_groups(group_sums: np.ndarray) -> np.ndarray:
    """Return the totals of each resample of `group_sums` (groups, ...), of shape (resamples, ...).

    Groups with equal sums form one category of a multinomial distribution, which is much faster than drawing indices.
    """
    group_count = len(group_sums)
    unique_sums, multiplicities = np.unique(group_sums, axis=0, return_counts=True)
    generator = np.random.default_rng(0)
    totals = []
    for _ in range(_RESAMPLE_COUNT // _RESAMPLE_BATCH_SIZE):
        draw_counts = generator.multinomial(group_count, multiplicities / group_count, _RESAMPLE_BATCH_SIZE)
        totals.append(np.tensordot(draw_counts, unique_sums, 1))
    return np.concatenate(totals)


def _compute_percentages(totals: np.ndarray) -> np.ndarray:
    """Return 100 * numerator / denominator over the last axis of `totals` (..., 2). A zero denominator counts as 1."""
    percentages: np.ndarray = 100 * totals[..., 0] / np.where(totals[..., 1] > 0, totals[..., 1], 1)
    return percentages


def _compute_bounds(resampled_values: np.ndarray, group_count: int) -> tuple[float, float]:
    """Return the expanded percentile interval (Hesterberg, 2015).

    Plain percentiles are too narrow for few groups, so they are widened as Student's t interval is.
    """
    tail_probability = 0.0
    if group_count > 1:
        t_quantile = special.stdtrit(group_count - 1, 0.025)
        tail_probability = special.ndtr(math.sqrt(group_count / (group_count - 1)) * t_quantile)
    low, high = np.quantile(resampled_values, [tail_probability, 1 - tail_probability]).tolist()
    return low, high
