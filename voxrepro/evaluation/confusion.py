"""The confusions of intents or phones: a matrix for the report, and a data file for DVC's `confusion` plot."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from voxrepro.evaluation.alignments import GAP_SYMBOL
from voxrepro.evaluation.run_results import RunResults

_MAX_MATRIX_LABELS = 64  # SLURP has 60 intents


class ConfusionMatrix(NamedTuple):
    """The counts of (reference, prediction) for `labels`: all of them, or those that take part in the most errors."""

    labels: list[str]
    counts: Counter[tuple[str, str]]
    reference_counts: Counter[str]
    omitted_label_count: int


def list_label_pairs(results: RunResults) -> list[tuple[str, str]]:
    """Return the reference and the prediction of each test intent or phone. Words are too many, so text has none."""
    if results.target == "text":
        return []
    token_count = 1 if results.target == "semantics" else None  # an alignment of semantics starts with the intent
    return [
        (reference or GAP_SYMBOL, hypothesis or GAP_SYMBOL)
        for pair in results.test.pairs
        for reference, hypothesis in results.task.align_tokens(pair)[:token_count]
    ]


def build_confusion_matrix(label_pairs: Sequence[tuple[str, str]]) -> ConfusionMatrix:
    error_counts = Counter(label for pair in label_pairs if pair[0] != pair[1] for label in pair)
    labels = sorted({label for pair in label_pairs for label in pair}, key=lambda label: (-error_counts[label], label))
    return ConfusionMatrix(
        labels=sorted(labels[:_MAX_MATRIX_LABELS]),
        counts=Counter(label_pairs),
        reference_counts=Counter(reference for reference, _ in label_pairs),
        omitted_label_count=len(labels[_MAX_MATRIX_LABELS:]),
    )


def format_confusion_plot(label_pairs: Sequence[tuple[str, str]]) -> str:
    """Return a JSON list with an object for each pair, which DVC's template counts.

    DVC pastes the values into a script element unescaped, so a `<` that could end it becomes a full-width one.
    """
    records = [{"reference": reference, "prediction": prediction} for reference, prediction in label_pairs]
    return re.sub("<(?=[/!])", "\N{FULLWIDTH LESS-THAN SIGN}", json.dumps(records, ensure_ascii=False)) + "\n"
