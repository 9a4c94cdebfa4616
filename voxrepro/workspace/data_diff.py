"""`voxrepro diff`: the utterances that differ between two versions of a corpus."""

import json
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from voxrepro.data.manifest import SPLITS, Splits, Utterance, read_manifest
from voxrepro.data.semantics import Entity
from voxrepro.data.text_normalization import clean_text
from voxrepro.workspace.corpus_source import write_corpus_manifests
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.revision_files import WORKING_TREE, Revision, get_manifest_path

type DataDiff = dict[str, list[dict[str, Any]]]  # the lists added, removed, relabeled and moved


def compare_revisions(workspace: Workspace, recipe_name: str, old_revision: str, new_revision: str) -> DataDiff:
    old_splits = _load_splits(workspace, recipe_name, old_revision)
    return compare_splits(old_splits, _load_splits(workspace, recipe_name, new_revision))


def compare_splits(old_splits: Splits, new_splits: Splits) -> DataDiff:
    """Return the changes. An utterance whose input changed is removed and added, and one can be moved and relabeled."""
    old_entries = [(split, utterance) for split, utterances in old_splits.items() for utterance in utterances]
    new_entries = [(split, utterance) for split, utterances in new_splits.items() for utterance in utterances]
    old_indices = match_utterances(old_entries, new_entries)
    diff: DataDiff = {"added": [], "removed": [], "relabeled": [], "moved": []}
    for new_index, (split, utterance) in enumerate(new_entries):
        if new_index not in old_indices:
            diff["added"].append(_describe_utterance(split, utterance) | get_labels(utterance))
            continue
        old_split, old_utterance = old_entries[old_indices[new_index]]
        old_labels = get_labels(old_utterance)
        new_labels = get_labels(utterance)
        if keys := [key for key in old_labels | new_labels if old_labels.get(key) != new_labels.get(key)]:
            change = {
                "old": {key: old_labels.get(key) for key in keys},
                "new": {key: new_labels.get(key) for key in keys},
            }
            diff["relabeled"].append(_describe_utterance(split, utterance) | change)
        if old_split != split:
            diff["moved"].append(_describe_utterance(split, utterance) | {"old": old_split, "new": split})
    for old_index in sorted(set(range(len(old_entries))) - set(old_indices.values())):
        diff["removed"].append(_describe_utterance(*old_entries[old_index]) | get_labels(old_entries[old_index][1]))
    return diff


def match_utterances(
    old_entries: Sequence[tuple[str, Utterance]], new_entries: Sequence[tuple[str, Utterance]]
) -> dict[int, int]:
    """Return the old index of each new (split, utterance) whose recording or sentence is also an old one's.

    Ids cannot identify them, since released manifests number their rows. Labels, splits and ids only break ties.
    """
    key_functions: list[Callable[[str, Utterance], Hashable]] = [
        lambda split, utterance: (_get_input_key(utterance), split, utterance.id, utterance.semantics, utterance.text),
        lambda split, utterance: (_get_input_key(utterance), split, utterance.semantics, utterance.text),
        lambda split, utterance: (_get_input_key(utterance), utterance.id),
        lambda split, utterance: (_get_input_key(utterance), utterance.semantics, utterance.text),
        lambda split, utterance: (_get_input_key(utterance), split),
        lambda split, utterance: _get_input_key(utterance),
        # The checksum of resampled or lossy audio differs between machines.
        lambda split, utterance: (utterance.audio or utterance.id, utterance.start, utterance.channel),
    ]
    old_indices: dict[int, int] = {}
    for get_key in key_functions:
        matched_indices = set(old_indices.values())
        candidates: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, entry in enumerate(old_entries):
            if index not in matched_indices:
                candidates[get_key(*entry)].append(index)
        for index, entry in enumerate(new_entries):
            indices = None if index in old_indices else candidates.get(get_key(*entry))
            if indices and _has_same_input(old_entries[indices[0]][1], entry[1]):
                old_indices[index] = indices.popleft()
    return old_indices


def get_labels(utterance: Utterance) -> dict[str, Any]:
    """Return the labels that are not empty. Slots are sorted, and have no offsets, since neither affects a score."""
    labels = {
        "text": clean_text(utterance.text),
        "intent": clean_text(utterance.intent),
        "entities": [
            {"type": entity.type, "filler": clean_text(entity.filler)} for entity in sorted(utterance.entities)
        ],
        "phones": utterance.phones,
    }
    return {key: value for key, value in labels.items() if value}


def format_counts(diff: DataDiff) -> str:
    return ", ".join(f"{len(changes):,} {kind}" for kind, changes in diff.items() if changes)


def format_diff(diff: DataDiff) -> str:
    """Return a line for each change, then their counts."""
    lines = []
    for kind, changes in diff.items():
        for change in changes:
            fields = [change["split"], _format_value(change["id"])]
            if kind == "moved":
                fields[0] = f"{change['old']} -> {change['new']}"
            fields += [
                _format_value(change[key]) for key in ("text", "intent", "entities", "phones") if change.get(key)
            ]
            if kind == "relabeled":
                old_labels = change["old"]
                fields += [
                    f"{key}: {_format_value(old_labels[key])} -> {_format_value(change['new'][key])}"
                    for key in old_labels
                ]
            lines.append("  ".join([kind.ljust(len("relabeled")), *fields]))
    return "\n".join([*lines, format_counts(diff) or "No changes."])


def _format_value(value: Any) -> str:
    """Return `value` on one line, with its control characters escaped."""
    if isinstance(value, list):
        value = " ".join(Entity(**entity).format_annotation() for entity in value)
    return json.dumps(value or "", ensure_ascii=False)


def _get_input_key(utterance: Utterance) -> Hashable:
    if utterance.seconds:
        return utterance.checksum, utterance.seconds
    return (utterance.audio, utterance.start) if utterance.audio and utterance.problem else clean_text(utterance.text)


def _has_same_input(old: Utterance, new: Utterance) -> bool:
    return old.has_same_recording(new) if old.seconds else _get_input_key(old) == _get_input_key(new)


def _describe_utterance(split: str, utterance: Utterance) -> dict[str, Any]:
    return {"id": utterance.id, "split": split, "text": utterance.text}


def _load_splits(workspace: Workspace, recipe_name: str, revision_name: str) -> Splits:
    """Return a revision's manifests. For the working tree, read a local corpus as it is now."""
    revision = Revision(workspace.root, revision_name)
    corpus_name = revision.get_recipe_entry(recipe_name)["corpus"]
    if revision_name == WORKING_TREE:
        corpus = workspace.get_corpus(corpus_name)
        if corpus.entry.is_local and all(path.exists() for path in corpus.source_paths):
            with tempfile.TemporaryDirectory() as directory:
                return write_corpus_manifests(corpus, Path(directory))
    paths = {split: get_manifest_path(corpus_name, split) for split in SPLITS}
    return {split: read_manifest(revision.require_file(path, recipe_name)) for split, path in paths.items()}
