"""The phone recognition task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from voxrepro.data.manifest import Utterance
from voxrepro.data.timit_phones import fold_phones
from voxrepro.scoring.edit_distance import align_words, compute_error_fraction, compute_error_rate, count_edits
from voxrepro.scoring.task import AlignedPair, ScoringPair, compute_token_accuracy


@dataclass(frozen=True)
class PhoneTask:
    """Phone error rate (PER), from a Levenshtein alignment."""

    is_timit: bool  # TIMIT is scored on 39 phones, whichever phone set the model was trained on

    headline_metrics: ClassVar[tuple[str, ...]] = ("per",)
    count_metrics: ClassVar[tuple[str, ...]] = ("phones", "substitutions", "deletions", "insertions")

    def compute_metrics(self, pairs: Sequence[ScoringPair]) -> dict[str, float]:
        alignment = [aligned_pair for pair in pairs for aligned_pair in self.align_tokens(pair)]
        fraction = compute_error_fraction(alignment)
        return {"per": compute_error_rate([fraction]), "phones": fraction[1], **count_edits(alignment)}

    def compute_metric_fractions(self, pair: ScoringPair) -> dict[str, tuple[float, float]]:
        return {"per": compute_error_fraction(self.align_tokens(pair))}

    def compute_accuracy(self, pair: ScoringPair) -> float:
        return compute_token_accuracy(*self.compute_metric_fractions(pair)["per"])

    def get_error_rate(self, metric_name: str, value: float) -> float:
        return value

    def select_metric(self, metric_name: str) -> str:
        return metric_name

    def get_reference(self, utterance: Utterance) -> str:
        return utterance.phones

    def align_tokens(self, pair: ScoringPair) -> list[AlignedPair]:
        utterance, prediction = pair
        return align_words(self._fold_phones(utterance.phones), self._fold_phones(str(prediction or "")))

    def _fold_phones(self, phones: str) -> str:
        return fold_phones(phones, 39) if self.is_timit else phones
