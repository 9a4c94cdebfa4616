"""SLURP's metrics (Bastianelli et al., 2020), and exact match."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from voxrepro.data.semantics import Entity, Semantics


class SemanticFrame(NamedTuple):
    """Semantics as SLURP scores them, with the intent split into a scenario and an action."""

    scenario: str
    action: str
    intent: str
    entities: tuple[Entity, ...]

    @classmethod
    def convert_semantics(cls, semantics: Semantics) -> "SemanticFrame":
        """Split the intent at its first underscore. An intent without one is both the scenario and the action."""
        scenario, _, action = semantics.intent.partition("_")
        return cls(scenario, action or scenario, semantics.intent, semantics.entities)


# The reference, and the prediction or None if it is missing.
FramePair = tuple[SemanticFrame, SemanticFrame | None]


@dataclass
class _F1Counts:
    true_positives: float = 0
    errors: float = 0  # false positives plus false negatives, which have equal weight in F1

    def compute_fraction(self) -> tuple[float, float]:
        return 2 * self.true_positives, 2 * self.true_positives + self.errors

    def add_exact_matches(self, references: Sequence[Entity], predictions: Sequence[Entity]) -> None:
        match_count = (Counter(references) & Counter(predictions)).total()
        self.true_positives += match_count
        self.errors += len(references) + len(predictions) - 2 * match_count

    def add_nearest_matches(
        self, references: Sequence[Entity], predictions: Sequence[Entity], distance: Callable[[str, str], float]
    ) -> None:
        """Greedily match each predicted entity to the nearest unmatched reference entity of its type.

        A match is a true positive, and its distance counts as both a false positive and a false negative.
        """
        unmatched_references = list(references)
        for prediction in predictions:
            candidates = [
                (distance(reference.filler, prediction.filler), index)
                for index, reference in enumerate(unmatched_references)
                if reference.type == prediction.type
            ]
            if candidates:
                min_distance, index = min(candidates)
                del unmatched_references[index]
                self.true_positives += 1
                self.errors += 2 * min_distance
            else:
                self.errors += 1
        self.errors += len(unmatched_references)


def compute_slu_metrics(pairs: Sequence[FramePair]) -> dict[str, float]:
    """Return each metric in percent. A missing prediction has a wrong intent and misses every entity."""
    fractions = compute_slu_fractions(pairs)
    return {name: 100 * numerator / (denominator or 1) for name, (numerator, denominator) in fractions.items()}


def compute_slu_fractions(pairs: Sequence[FramePair]) -> dict[str, tuple[float, float]]:
    """Return the numerator and the denominator of each metric, summed over `pairs`."""
    span_counts = _F1Counts()
    word_counts = _F1Counts()
    char_counts = _F1Counts()
    for reference, prediction in pairs:
        predicted_entities = prediction.entities if prediction else ()
        span_counts.add_exact_matches(reference.entities, predicted_entities)
        word_counts.add_nearest_matches(reference.entities, predicted_entities, _compute_word_error_rate)
        char_counts.add_nearest_matches(reference.entities, predicted_entities, Levenshtein.normalized_distance)
    slu_counts = _F1Counts(
        word_counts.true_positives + char_counts.true_positives, word_counts.errors + char_counts.errors
    )

    def compute_accuracy_fraction(key: Callable[[SemanticFrame], object]) -> tuple[float, float]:
        correct_count = sum(key(reference) == key(prediction) for reference, prediction in pairs if prediction)
        return correct_count, len(pairs)

    return {
        "slu_f1": slu_counts.compute_fraction(),
        "word_f1": word_counts.compute_fraction(),
        "char_f1": char_counts.compute_fraction(),
        "span_f1": span_counts.compute_fraction(),
        "intent_accuracy": compute_accuracy_fraction(lambda frame: frame.intent),
        "scenario_accuracy": compute_accuracy_fraction(lambda frame: frame.scenario),
        "action_accuracy": compute_accuracy_fraction(lambda frame: frame.action),
        "exact_match": compute_accuracy_fraction(lambda frame: (frame.intent, sorted(frame.entities))),
    }


def _compute_word_error_rate(reference: str, hypothesis: str) -> float:
    reference_words = reference.split()
    return Levenshtein.distance(reference_words, hypothesis.split()) / max(len(reference_words), 1)
