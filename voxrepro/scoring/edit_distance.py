"""Levenshtein alignments and error counts of space-separated tokens, computed by jiwer."""

from collections.abc import Iterable
from itertools import zip_longest

import jiwer

from voxrepro.scoring.task import AlignedPair


def align_words(reference: str, hypothesis: str) -> list[AlignedPair]:
    output = jiwer.process_words(" ".join(reference.split()), " ".join(hypothesis.split()))
    return [
        aligned_pair
        for chunk in output.alignments[0]
        for aligned_pair in zip_longest(
            output.references[0][chunk.ref_start_idx : chunk.ref_end_idx],
            output.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx],
        )
    ]


def count_character_errors(reference: str, hypothesis: str) -> int:
    output = jiwer.process_characters(reference, hypothesis)
    return output.substitutions + output.deletions + output.insertions


def count_edits(alignment: Iterable[AlignedPair]) -> dict[str, int]:
    errors = [(reference, hypothesis) for reference, hypothesis in alignment if reference != hypothesis]
    return {
        "substitutions": sum(None not in error for error in errors),
        "deletions": sum(hypothesis is None for _, hypothesis in errors),
        "insertions": sum(reference is None for reference, _ in errors),
    }


def compute_error_fraction(alignment: list[AlignedPair]) -> tuple[int, int]:
    """Return the error count and the reference length."""
    return sum(count_edits(alignment).values()), sum(reference is not None for reference, _ in alignment)


def compute_error_rate(fractions: Iterable[tuple[float, float]]) -> float:
    """Return the pooled rate in percent. If every reference is empty, each insertion adds 100, as in jiwer."""
    fractions = list(fractions)
    return 100 * sum(count for count, _ in fractions) / max(sum(length for _, length in fractions), 1)
