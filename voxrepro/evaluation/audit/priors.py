"""The weighting of each kind of label error by its apparent frequency in the corpus."""

import numpy as np

_PSEUDOCOUNT = 3
_EXPONENT = 1.5  # above 1, since a model's own mistakes inflate the count of a rare kind
_MIN_PRIOR = 0.05  # so that strong evidence of a rare kind still ranks high


def apply_priors(scores: np.ndarray, error_score: float) -> np.ndarray:
    """Scale the odds in `scores` (utterances, kinds) by each kind's count above `error_score`, over the largest."""
    counts = (scores > error_score).sum(axis=0) + _PSEUDOCOUNT
    priors = np.maximum((counts / counts.max()) ** _EXPONENT, _MIN_PRIOR)
    weighted_scores: np.ndarray = np.log1p(priors * np.expm1(scores))
    return weighted_scores
