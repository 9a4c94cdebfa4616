"""The spoken language understanding (SLU) task: intent classification and slot filling."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import ClassVar

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.scoring.slu import FramePair, SemanticFrame, compute_slu_fractions, compute_slu_metrics
from voxrepro.scoring.task import AlignedPair, ScoringPair


@dataclass(frozen=True)
class SLUTask:
    """SLU-F1, intent accuracy and exact match."""

    has_slots: bool = True  # without slots the F1 scores are undefined, and are omitted
    ignores_case: bool = False  # of fillers; SLURP's official scorer does not

    count_metrics: ClassVar[tuple[str, ...]] = ()

    @property
    def headline_metrics(self) -> tuple[str, ...]:
        return tuple(filter(self._is_defined, ("slu_f1", "intent_accuracy", "exact_match")))

    def compute_metrics(self, pairs: Sequence[ScoringPair]) -> dict[str, float]:
        metrics = compute_slu_metrics(list(map(self._convert_to_frames, pairs)))
        return {name: value for name, value in metrics.items() if self._is_defined(name)}

    def compute_metric_fractions(self, pair: ScoringPair) -> dict[str, tuple[float, float]]:
        return compute_slu_fractions([self._convert_to_frames(pair)])

    def compute_accuracy(self, pair: ScoringPair) -> float:
        return self.compute_metric_fractions(pair)["exact_match"][0]

    def get_error_rate(self, metric_name: str, value: float) -> float:
        return 100 - value

    def select_metric(self, metric_name: str) -> str:
        return metric_name if self._is_defined(metric_name) else self.headline_metrics[0]

    def get_reference(self, utterance: Utterance) -> Semantics:
        return utterance.semantics

    def align_tokens(self, pair: ScoringPair) -> list[AlignedPair]:
        """Return the pair of intents, then the matching entities, then the remaining entities paired by slot type."""
        utterance, prediction = pair
        predicted_intent, predicted_entities = prediction if isinstance(prediction, Semantics) else (None, ())
        alignment: list[AlignedPair] = [(utterance.intent, predicted_intent)]
        missed_entities = []
        spurious_entities = list(predicted_entities)
        for entity in utterance.entities:
            spurious_keys = list(map(self._fold_entity, spurious_entities))
            if (key := self._fold_entity(entity)) in spurious_keys:
                del spurious_entities[spurious_keys.index(key)]
                alignment.append((entity.format_annotation(), entity.format_annotation()))
            else:
                missed_entities.append(entity)
        missed_entities = list(Counter(missed_entities).elements())  # stored tallies have a checksum of this order
        for slot_type in dict.fromkeys(entity.type for entity in missed_entities + spurious_entities):
            alignment += zip_longest(
                (entity.format_annotation() for entity in missed_entities if entity.type == slot_type),
                (entity.format_annotation() for entity in spurious_entities if entity.type == slot_type),
            )
        return alignment

    def _is_defined(self, metric_name: str) -> bool:
        return self.has_slots or not metric_name.endswith("_f1")

    def _fold_entity(self, entity: Entity) -> Entity:
        return entity.fold_filler() if self.ignores_case else entity

    def _convert_to_frames(self, pair: ScoringPair) -> FramePair:
        def convert_semantics(semantics: Semantics) -> SemanticFrame:
            return SemanticFrame.convert_semantics(semantics.fold_fillers() if self.ignores_case else semantics)

        utterance, prediction = pair
        predicted_frame = convert_semantics(prediction) if isinstance(prediction, Semantics) else None
        return convert_semantics(utterance.semantics), predicted_frame
