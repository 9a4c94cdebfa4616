"""Test metrics by intent, slot type and speaker."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.scoring.task import ScoringPair, Task

_PairsByGroup = dict[str, list[ScoringPair]]
_Row = dict[str, float | None]  # by column name; None is undefined


class Breakdown(NamedTuple):
    """A table with one row for each value of an attribute, worst first."""

    attribute: str  # intent, slot or speaker
    rows: dict[str, _Row]


def compute_breakdowns(
    task: Task, pairs: Sequence[ScoringPair], train_utterances: Sequence[Utterance] | None
) -> list[Breakdown]:
    """Return the breakdowns that apply to `task` and have rows. Training counts require `train_utterances`."""
    breakdowns = []
    if isinstance(task, SLUTask):
        intent_counts = Counter(utterance.intent for utterance in train_utterances or ())
        slot_counts = Counter(entity.type for utterance in train_utterances or () for entity in utterance.entities)
        for attribute, rows, train_counts in (
            ("intent", _compute_intent_rows(task, pairs), intent_counts),
            ("slot", _compute_slot_rows(task, pairs), slot_counts),
        ):
            if train_utterances is not None:
                rows = {name: {"train": train_counts[name], **rows.get(name, {})} for name in (*rows, *train_counts)}
            breakdowns.append(Breakdown(attribute, dict(sorted(rows.items(), key=_get_label_rank))))
    breakdowns.append(Breakdown("speaker", _compute_speaker_rows(task, pairs)))
    return [breakdown for breakdown in breakdowns if breakdown.rows]


def _compute_intent_rows(task: Task, pairs: Sequence[ScoringPair]) -> dict[str, _Row]:
    predicted_counts = Counter(prediction.intent for _, prediction in pairs if isinstance(prediction, Semantics))
    groups = _group_pairs(pairs, lambda utterance: utterance.intent)
    rows = {}
    for intent in filter(None, {*groups, *predicted_counts}):
        group = groups.get(intent, [])
        correct_count = sum(isinstance(output, Semantics) and output.intent == intent for _, output in group)
        rows[intent] = _compute_detection_scores(correct_count, len(group), predicted_counts[intent])
        rows[intent]["exact_match"] = task.compute_metrics(group)["exact_match"] if group else None
    return rows


def _compute_slot_rows(task: Task, pairs: Sequence[ScoringPair]) -> dict[str, _Row]:
    rows = {}
    for slot_type, group in _group_by_slot_type(pairs).items():
        alignment = [aligned_pair for pair in group for aligned_pair in task.align_tokens(pair)[1:]]
        rows[slot_type] = _compute_detection_scores(
            correct_count=sum(reference == hypothesis for reference, hypothesis in alignment),
            reference_count=sum(reference is not None for reference, _ in alignment),
            predicted_count=sum(hypothesis is not None for _, hypothesis in alignment),
        )
        rows[slot_type]["slu_f1"] = task.compute_metrics(group).get("slu_f1")
    return rows


def _compute_speaker_rows(task: Task, pairs: Sequence[ScoringPair]) -> dict[str, _Row]:
    groups = _group_pairs(pairs, lambda utterance: utterance.speaker)
    metrics = {speaker: task.compute_metrics(group) for speaker, group in sorted(groups.items())}

    def sum_error_rates(speaker: str) -> float:
        return sum(task.get_error_rate(name, metrics[speaker][name]) for name in task.headline_metrics)

    return {
        speaker: {"test": len(groups[speaker]), **{name: metrics[speaker][name] for name in task.headline_metrics}}
        for speaker in sorted(metrics, key=sum_error_rates, reverse=True)
    }


def _compute_detection_scores(correct_count: int, reference_count: int, predicted_count: int) -> _Row:
    return {
        "test": reference_count,
        "precision": 100 * correct_count / predicted_count if predicted_count else None,
        "recall": 100 * correct_count / reference_count if reference_count else None,
        "f1": 200 * correct_count / (reference_count + predicted_count),
    }


def _get_label_rank(item: tuple[str, _Row]) -> tuple[bool, bool, float, str]:
    """Return a sort key: the test labels by ascending F1, then those only predicted, then those only trained on."""
    name, row = item
    return not row.get("test"), "f1" not in row, row.get("f1") or 0, name


def _group_pairs(pairs: Sequence[ScoringPair], key: Callable[[Utterance], str | None]) -> _PairsByGroup:
    groups = defaultdict(list)
    for utterance, prediction in pairs:
        if group_name := key(utterance):
            groups[group_name].append((utterance, prediction))
    return groups


def _group_by_slot_type(pairs: Sequence[ScoringPair]) -> _PairsByGroup:
    """Return for each slot type the pairs whose reference or prediction has it, without entities of other types."""
    groups: _PairsByGroup = defaultdict(list)
    for utterance, prediction in pairs:
        predicted_entities = prediction.entities if isinstance(prediction, Semantics) else ()
        for slot_type in {entity.type for entity in (*utterance.entities, *predicted_entities)}:
            filtered_utterance = replace(utterance, entities=_filter_entities(utterance.entities, slot_type))
            filtered_prediction = Semantics("", _filter_entities(predicted_entities, slot_type))
            groups[slot_type].append((filtered_utterance, filtered_prediction))
    return groups


def _filter_entities(entities: Sequence[Entity], slot_type: str) -> tuple[Entity, ...]:
    return tuple(entity for entity in entities if entity.type == slot_type)
