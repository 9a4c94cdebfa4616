"""Speech recognition on a user's transcripts, which may have capitals and punctuation, in any script."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from voxrepro.data.manifest import Utterance
from voxrepro.data.text_normalization import clean_text, normalize_transcripts, remove_optional_spaces
from voxrepro.scoring.edit_distance import (
    align_words,
    compute_error_fraction,
    compute_error_rate,
    count_character_errors,
    count_edits,
)
from voxrepro.scoring.task import AlignedPair, ScoringPair, compute_token_accuracy


class _TranscriptScore(NamedTuple):
    alignment: list[AlignedPair]  # of words
    fractions: dict[str, tuple[float, float]]


class TranscriptTask:
    """WER and CER of normalized text, and `wer_strict` of the text as written.

    With `is_unspaced`, for scripts such as Chinese and Thai, CER comes first and alignments are of characters.
    """

    count_metrics: tuple[str, ...] = ("words", "substitutions", "deletions", "insertions")

    def __init__(self, is_unspaced: bool = False) -> None:
        self._is_unspaced = is_unspaced
        self.headline_metrics: tuple[str, ...] = (*(("cer", "wer") if is_unspaced else ("wer", "cer")), "wer_strict")
        self._score_transcript = cache(_score_normalized)  # an utterance is scored again in each of its subsets

    def compute_metrics(self, pairs: Sequence[ScoringPair]) -> dict[str, float]:
        return _pool_scores([self._score_transcript(*_get_texts(pair)) for pair in pairs], self.headline_metrics)

    def compute_metric_fractions(self, pair: ScoringPair) -> dict[str, tuple[float, float]]:
        return self._score_transcript(*_get_texts(pair)).fractions

    def compute_accuracy(self, pair: ScoringPair) -> float:
        return compute_token_accuracy(*self.compute_metric_fractions(pair)[self.headline_metrics[0]])

    def get_error_rate(self, metric_name: str, value: float) -> float:
        return value

    def select_metric(self, metric_name: str) -> str:
        return "cer" if self._is_unspaced and metric_name == "wer" else metric_name

    def get_reference(self, utterance: Utterance) -> str:
        return utterance.text

    def align_tokens(self, pair: ScoringPair) -> list[AlignedPair]:
        if self._is_unspaced:
            return align_words(*map(" ".join, normalize_transcripts(*_get_texts(pair))))
        return self._score_transcript(*_get_texts(pair)).alignment


def score_transcripts(text_pairs: Sequence[tuple[str, str]], normalize: bool) -> dict[str, float]:
    """Return the rates and counts of (reference, hypothesis) pairs, either normalized or as written."""
    if normalize:
        return _pool_scores([_score_normalized(*texts) for texts in text_pairs], ("wer", "cer", "wer_strict"))
    return _pool_scores([_score_verbatim(*map(clean_text, texts)) for texts in text_pairs], ("wer", "cer"))


def _get_texts(pair: ScoringPair) -> tuple[str, str]:
    utterance, prediction = pair
    return utterance.text, str(prediction or "")


def _score_verbatim(reference: str, hypothesis: str) -> _TranscriptScore:
    alignment = align_words(reference, hypothesis)
    reference = remove_optional_spaces(reference)
    character_fraction = (count_character_errors(reference, remove_optional_spaces(hypothesis)), len(reference))
    return _TranscriptScore(alignment, {"wer": compute_error_fraction(alignment), "cer": character_fraction})


def _score_normalized(reference: str, hypothesis: str) -> _TranscriptScore:
    score = _score_verbatim(*normalize_transcripts(reference, hypothesis))
    score.fractions["wer_strict"] = compute_error_fraction(align_words(clean_text(reference), clean_text(hypothesis)))
    return score


def _pool_scores(scores: Sequence[_TranscriptScore], rate_names: Sequence[str]) -> dict[str, float]:
    return {
        **{name: compute_error_rate(score.fractions[name] for score in scores) for name in rate_names},
        "words": sum(score.fractions["wer"][1] for score in scores),
        **count_edits(aligned_pair for score in scores for aligned_pair in score.alignment),
    }
