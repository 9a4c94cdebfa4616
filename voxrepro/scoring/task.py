"""The scoring interface that every target type implements: its metrics and its alignment."""

from collections.abc import Sequence
from typing import Protocol

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import ModelOutput

# An utterance and its prediction. An unreadable utterance has the prediction None, which is scored as entirely wrong.
ScoringPair = tuple[Utterance, ModelOutput | None]
# A reference token and its hypothesis token. The first is None for an insertion, and the second for a deletion.
AlignedPair = tuple[str | None, str | None]


class Task(Protocol):
    """The metrics and the alignment of one target type: semantics, phones or text."""

    @property
    def headline_metrics(self) -> tuple[str, ...]:
        """The main metrics, which are also reported for validation and for subsets. They depend on the corpus."""

    @property
    def count_metrics(self) -> tuple[str, ...]:
        """The counts that are reported with them."""

    def compute_metrics(self, pairs: Sequence[ScoringPair]) -> dict[str, float]:
        """Return the corpus-level rates in percent, and counts."""

    def get_error_rate(self, metric_name: str, value: float) -> float:
        """Return the value of a headline metric as an error rate, in percent."""

    def select_metric(self, metric_name: str) -> str:
        """Return the metric that ranks epochs: `metric_name`, unless it is uninformative on this corpus."""

    def get_reference(self, utterance: Utterance) -> ModelOutput:
        """Return the correct output."""

    def compute_metric_fractions(self, pair: ScoringPair) -> dict[str, tuple[float, float]]:
        """Return the utterance's contribution to the numerator and the denominator of each headline metric."""

    def compute_accuracy(self, pair: ScoringPair) -> float:
        """Return the utterance's accuracy in [0, 1], which is the target of confidence calibration."""

    def align_tokens(self, pair: ScoringPair) -> list[AlignedPair]:
        """Return the aligned reference and hypothesis tokens. The two tokens of a correct pair are equal."""


def compute_token_accuracy(error_count: float, reference_length: float) -> float:
    return max(1 - error_count / max(reference_length, 1), 0)
