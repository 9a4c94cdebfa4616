"""The support for an intent and for each slot in an n-best list."""

from collections.abc import Sequence

import numpy as np

from voxrepro.data.semantics import Semantics
from voxrepro.runtime.results import RecognitionResult

_MIN_TOTAL_SCORE = -1e4
_MAX_MARGIN = 20


def add_margins(results: Sequence[RecognitionResult], rival_count: int) -> list[RecognitionResult]:
    """Return `results`, an n-best list of semantics, with the log odds of each one's intent and slots.

    The odds compare the mass of the hypotheses that have the item with that of those that lack it, among the result
    itself and the first `rival_count`. The least probable one also stands for the hypotheses outside the list.
    """
    return [result._replace(margins=_compute_margins(result, results[:rival_count])) for result in results]


def _compute_margins(result: RecognitionResult, rivals: Sequence[RecognitionResult]) -> tuple[float, ...]:
    results = [result, *(rival for rival in rivals if rival is not result)]
    scores = np.array([max(each.hypothesis.total_score, _MIN_TOTAL_SCORE) for each in results])
    item_lists = [
        [each.output.intent, *each.output.entities] if isinstance(each.output, Semantics) else [] for each in results
    ]
    margins = []
    for item in item_lists[0]:
        has_item = np.array([item in items for items in item_lists])
        margin = np.logaddexp.reduce(scores[has_item]) - np.logaddexp.reduce([*scores[~has_item], scores.min()])
        margins.append(float(np.clip(margin, -_MAX_MARGIN, _MAX_MARGIN)))
    return tuple(margins)
