"""One ranking of all splits, from the evidence of the text models, the acoustic model and the label names."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from voxrepro.config.recipe import TargetType
from voxrepro.corpora.labels import SuspectLabel, summarize_labels
from voxrepro.data.audit_evidence import Evidence
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.semantics import Entity, ModelOutput, Semantics
from voxrepro.evaluation.alignments import count_errors
from voxrepro.evaluation.audit.acoustic_scores import normalize_acoustic_evidence
from voxrepro.evaluation.audit.findings import Finding, FindingKind
from voxrepro.evaluation.audit.text_evidence import compute_text_evidence
from voxrepro.scoring.task import Task

_MIN_SUSPECT_NAME_SCORE = math.log(100)
_MISMATCH_NOTE = "The audio does not seem to match its transcript."


def rank_labels(
    splits: Splits, target: TargetType, task: Task, acoustic_evidence: Mapping[str, Evidence]
) -> list[Finding]:
    """Return a finding for each utterance, most suspect first. `acoustic_evidence` is empty for text input."""
    utterances = [utterance for split_utterances in splits.values() for utterance in split_utterances]
    text_evidence = compute_text_evidence(utterances) if target == "semantics" else {}
    notes, suspect_labels = _check_label_names(splits) if target == "semantics" else ({}, {})
    mismatched_ids: set[str] = set()
    if acoustic_evidence:
        acoustic_evidence, mismatched_ids = normalize_acoustic_evidence(utterances, task, acoustic_evidence)
    findings = []
    for split, split_utterances in splits.items():
        for utterance in split_utterances:
            from_text = text_evidence.get(utterance.id)
            from_audio = acoustic_evidence.get(utterance.id)
            proposal, score = _combine_evidence(task.get_reference(utterance), filter(None, [from_text, from_audio]))
            if suspect_label := suspect_labels.get(utterance.id):
                proposal = _replace_label(utterance.semantics, suspect_label) or proposal
                score = max(score, _MIN_SUSPECT_NAME_SCORE)
            kind, label, proposed = _format_labels(target, task, utterance, proposal)
            is_text_disputed = from_text and _has_errors(task, utterance, from_text.proposal)
            has_mismatch = utterance.id in mismatched_ids and utterance.text and not is_text_disputed
            finding = Finding(
                id=utterance.id,
                split=split,
                kind=kind,
                label=label,
                proposed=proposed,
                score=round(score, 3) + 0.0,  # never -0.0
                text=utterance.text,
                notes=notes.get(utterance.id, []) + ([_MISMATCH_NOTE] if has_mismatch else []),
                alignment=task.align_tokens((utterance, proposal)) if label != proposed else [],
            )
            findings.append(finding)
    return sorted(findings, key=lambda finding: (-finding.score, finding.id))


def _combine_evidence(reference: ModelOutput, sources: Iterable[Evidence]) -> Evidence:
    """Return the strongest source's proposal with the mean score, since a wrong label contradicts every source."""
    evidence = list(sources) or [Evidence(reference, 0.0)]
    scores = [source.score for source in evidence]
    return Evidence(evidence[scores.index(max(scores))].proposal, sum(scores) / len(scores))


def _has_errors(task: Task, utterance: Utterance, proposal: ModelOutput) -> bool:
    """Return whether the proposal differs from the label in more than what scoring ignores, such as case."""
    return bool(count_errors(task.align_tokens((utterance, proposal))))


def _check_label_names(splits: Splits) -> tuple[dict[str, list[str]], dict[str, SuspectLabel]]:
    """Return the notes by utterance id, and the label of each utterance that has a misspelled one or an error value."""
    summary = summarize_labels(splits)
    notes: dict[str, list[str]] = defaultdict(list)
    suspect_labels = {}
    for suspect in summary.suspects:
        if suspect.similar_label or suspect.is_error_value:
            cause = f"resembles {suspect.similar_label!r}" if suspect.similar_label else "is an error value"
            for utterance_id in suspect.utterance_ids:
                notes[utterance_id].append(f"The {suspect.kind} {suspect.label!r} {cause}.")
                suspect_labels[utterance_id] = suspect
    for _, ids_by_intent in summary.conflicts:
        counts = ", ".join(f"{intent!r} ({len(ids)})" for intent, ids in ids_by_intent.items())
        for ids in ids_by_intent.values():
            for utterance_id in ids:
                notes[utterance_id].append(f"This sentence has several intents: {counts}.")
    return notes, suspect_labels


def _replace_label(semantics: Semantics, suspect: SuspectLabel) -> Semantics | None:
    """Return `semantics` with the label that `suspect` resembles, or None if it resembles none."""
    if not (name := suspect.similar_label):
        return None
    if suspect.kind == "intent":
        return semantics._replace(intent=name)
    entities = (
        Entity(name, entity.filler) if entity.type == suspect.label else entity for entity in semantics.entities
    )
    return semantics._replace(entities=tuple(entities))


def _format_labels(
    target: TargetType, task: Task, utterance: Utterance, proposal: ModelOutput
) -> tuple[FindingKind, str, str]:
    """Return the part of the annotation that the proposal disputes, then that part of the label and of the proposal."""
    if isinstance(proposal, str):
        return "phones" if target == "phones" else "transcript", str(task.get_reference(utterance)), proposal
    if proposal.intent != utterance.intent or not _has_errors(task, utterance, proposal):
        return "intent", utterance.intent, proposal.intent
    return "slots", _format_slots(utterance.entities), _format_slots(proposal.entities)


def _format_slots(entities: Iterable[Entity]) -> str:
    return " ".join(entity.format_annotation() for entity in entities)
