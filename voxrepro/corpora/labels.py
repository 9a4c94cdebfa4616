"""The intents and slot types of a corpus: their counts, the suspect ones, and sentences with conflicting intents."""

__lazy_modules__ = ["rapidfuzz", "rapidfuzz.distance"]

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from voxrepro.corpora.issues import RowLocator, ValidationIssue, join_examples
from voxrepro.corpora.overlap import get_sentence_key
from voxrepro.data.manifest import Splits
from voxrepro.data.text_normalization import normalize_sentence
from voxrepro.utils.errors import UserError

LabelKind = Literal["intent", "slot"]
LabelCounts = dict[str, dict[str, int]]  # the number of utterances, by label and split

# The memory of the decoding grammar grows with the square of the vocabulary.
MAX_INTENT_COUNT = 5000  # CLINC150 has 150
MAX_SLOT_TYPE_COUNT = 500  # SLURP has 55
MAX_PHONE_COUNT = 5000

_MIN_TYPO_LENGTH = 4
_MAX_TYPO_FRACTION = 0.2  # of the count of the label that it resembles
_ERROR_VALUE_PATTERN = re.compile(r"#(N/A|[A-Z/0_]+[!?])|Err:\d{3}|NaN|nan|NULL|<NA>|N/A|undefined")


class SuspectLabel(NamedTuple):
    """An intent or a slot type that is probably a mistake."""

    kind: LabelKind
    label: str
    utterance_ids: list[str]
    similar_label: str | None  # a more frequent label that differs only in form, or by one edit
    is_error_value: bool  # what a spreadsheet or a script writes for a missing value
    is_untrained: bool  # it does not occur in the training split


class IntentConflict(NamedTuple):
    """A sentence that has several intents."""

    sentence: str
    utterance_ids_by_intent: dict[str, list[str]]


class LabelSummary(NamedTuple):
    """The labels of a corpus, in descending order of frequency, and their problems."""

    intents: LabelCounts
    slots: LabelCounts
    suspects: list[SuspectLabel]
    conflicts: list[IntentConflict]


def summarize_labels(splits: Splits) -> LabelSummary:
    """Return the summary of `splits`. Raise UserError if they have more distinct labels than a model can have."""
    ids: dict[LabelKind, dict[str, dict[str, list[str]]]] = {"intent": {}, "slot": {}}  # by label and split
    phones: set[str] = set()
    for split, utterances in splits.items():
        for utterance in utterances:
            if utterance.intent:
                ids["intent"].setdefault(utterance.intent, {}).setdefault(split, []).append(utterance.id)
            for slot_type in {entity.type for entity in utterance.entities}:
                ids["slot"].setdefault(slot_type, {}).setdefault(split, []).append(utterance.id)
            phones.update(utterance.phones.split())
    _validate_label_count("intents", list(ids["intent"]), MAX_INTENT_COUNT)
    _validate_label_count("slot types", sorted(ids["slot"]), MAX_SLOT_TYPE_COUNT)
    _validate_label_count("phones", sorted(phones), MAX_PHONE_COUNT)

    counts: dict[LabelKind, LabelCounts] = {}
    suspects: list[SuspectLabel] = []
    for kind, ids_by_label in ids.items():
        labels = sorted(ids_by_label, key=lambda label: (-sum(map(len, ids_by_label[label].values())), label))
        counts[kind] = {label: {split: len(ids_by_label[label].get(split, ())) for split in splits} for label in labels}
        suspects += _find_suspects(kind, {label: ids_by_label[label] for label in labels}, bool(splits.get("train")))
    return LabelSummary(counts["intent"], counts["slot"], suspects, _find_conflicts(splits))


def describe_label_issues(summary: LabelSummary, locate_row: RowLocator) -> Iterator[ValidationIssue]:
    if summary.suspects:
        details = [_describe_suspect(suspect, locate_row) for suspect in summary.suspects]
        yield ValidationIssue(f"{len(details)} label(s) are suspect. Correct those that are mistakes:", details)
    if summary.conflicts:
        details = [
            f"{sentence!r} is "
            + " and ".join(f"{intent!r} ({join_examples(ids, locate_row)})" for intent, ids in ids_by_intent.items())
            for sentence, ids_by_intent in summary.conflicts
        ]
        yield ValidationIssue(f"{len(details)} sentence(s) have more than one intent. Give each one intent:", details)


def _validate_label_count(name: str, labels: list[str], max_count: int) -> None:
    if len(labels) > max_count:
        raise UserError(
            f"The corpus has {len(labels):,} distinct {name}, and the limit is {max_count:,}: "
            f"{join_examples(labels, repr, 3)}. Check that their column holds labels, and not ids or sentences."
        )


def _find_suspects(kind: LabelKind, ids: dict[str, dict[str, list[str]]], has_training: bool) -> Iterator[SuspectLabel]:
    """Yield the suspect keys of `ids`, which has the utterance ids by label and split, most frequent label first."""
    counts = {label: sum(map(len, ids_by_split.values())) for label, ids_by_split in ids.items()}
    untrained_labels = {label for label in ids if has_training and "train" not in ids[label]}
    labels_by_key: dict[str, str] = {}
    for label in sorted(ids, key=untrained_labels.__contains__):
        key = normalize_sentence(unicodedata.normalize("NFKC", label)).replace(" ", "")
        is_untrained = label in untrained_labels
        similar_label = labels_by_key.get(key)
        if not similar_label and len(key) >= _MIN_TYPO_LENGTH:
            matches = process.extract(key, list(labels_by_key), scorer=OSA.distance, score_cutoff=1)
            for other_key, _, _ in matches:
                other_label = labels_by_key[other_key]
                is_numbered = re.sub(r"\d", "", key) == re.sub(r"\d", "", other_key)  # as in floor_1 and floor_2
                if not is_numbered and (is_untrained or counts[label] <= _MAX_TYPO_FRACTION * counts[other_label]):
                    similar_label = other_label
                    break
        labels_by_key.setdefault(key, label)
        is_error_value = bool(_ERROR_VALUE_PATTERN.fullmatch(label))
        if similar_label or is_error_value or is_untrained:
            utterance_ids = [utterance_id for split_ids in ids[label].values() for utterance_id in split_ids]
            yield SuspectLabel(kind, label, utterance_ids, similar_label, is_error_value, is_untrained)


def _find_conflicts(splits: Splits) -> list[IntentConflict]:
    sentences: dict[str, str] = {}
    ids: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by sentence key and intent
    for utterances in splits.values():
        for utterance in utterances:
            if utterance.intent and (key := get_sentence_key(utterance.text)):
                sentences.setdefault(key, utterance.text)
                ids[key].setdefault(utterance.intent, []).append(utterance.id)
    return [IntentConflict(sentence, ids[key]) for key, sentence in sentences.items() if len(ids[key]) > 1]


def _describe_suspect(suspect: SuspectLabel, locate_row: RowLocator) -> str:
    reasons = []
    if suspect.similar_label:
        reasons.append(f"resembles {suspect.similar_label!r}")
    if suspect.is_error_value:
        reasons.append("is a spreadsheet error or a missing value")
    if suspect.is_untrained:
        reasons.append("is not in the training split, so it is never predicted")
    locations = join_examples(suspect.utterance_ids, locate_row)
    return f"The {suspect.kind} {suspect.label!r} {' and '.join(reasons)}: {locations}"
