"""Word and character error rates (WER and CER) of aligned transcripts."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rapidfuzz.distance import Levenshtein

from voxrepro.data.nist.lattice import uppercase_ascii
from voxrepro.scoring.sclite import EditOperation

_ERROR_TYPES = ("substitution", "deletion", "insertion")


def compute_error_rates(alignments: Sequence[list[EditOperation]]) -> dict[str, float]:
    """Return the corpus-level WER and CER in percent, the reference word count, and the count of each error type."""
    fractions = list(map(compute_error_fractions, alignments))
    error_counts = {name: sum(fraction[name][0] for fraction in fractions) for name in ("wer", "cer")}
    reference_lengths = {name: sum(fraction[name][1] for fraction in fractions) for name in ("wer", "cer")}
    edit_counts: Counter[str] = Counter(operation.edit_type for alignment in alignments for operation in alignment)
    return {
        **{name: 100 * error_counts[name] / max(reference_lengths[name], 1) for name in ("wer", "cer")},
        "words": reference_lengths["wer"],
        **{f"{edit_type}s": edit_counts[edit_type] for edit_type in _ERROR_TYPES},
    }


def compute_error_fractions(alignment: list[EditOperation]) -> dict[str, tuple[float, float]]:
    """Return one utterance's (error count, reference length) for WER and for CER.

    CER is computed on the words that the alignment selected, spaces included. A correct word has no character errors.
    """
    reference_text = _join_words(operation.reference for operation in alignment)
    hypothesis_text = _join_words(
        reference if edit_type == "correct" else hypothesis for edit_type, reference, hypothesis in alignment
    )
    edit_counts = Counter(operation.edit_type for operation in alignment)
    return {
        "wer": (len(alignment) - edit_counts["correct"], len(alignment) - edit_counts["insertion"]),
        "cer": (Levenshtein.distance(reference_text, hypothesis_text), len(reference_text)),
    }


def _join_words(words: Iterable[str | None]) -> str:
    return uppercase_ascii(" ".join(word.strip("()") for word in words if word))
