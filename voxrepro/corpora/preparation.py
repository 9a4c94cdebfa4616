"""Validation and filtering of a loader's utterances, for both `check` and the manifest stage."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from voxrepro.config.recipe import InputType
from voxrepro.corpora.issues import RowLocator, ValidationIssue, join_examples
from voxrepro.corpora.labels import LabelSummary, describe_label_issues, summarize_labels
from voxrepro.corpora.measurement import measure_recordings
from voxrepro.corpora.overlap import add_sentence_subsets, find_speaker_overlaps, get_sentence_key
from voxrepro.corpora.recording_leaks import RecordingLeak, find_recording_leaks
from voxrepro.corpora.targets import find_excess_length, find_missing_targets, find_target_issues
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.text_normalization import validate_sentence
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback, ignore_progress

log = logging.getLogger(__name__)

_MAX_UNUSABLE_FRACTION = 0.01
_MAX_LISTED_SPEAKERS = 10
_SPLIT_NAMES = {"train": "training", "valid": "validation"}


class ValidatedCorpus(NamedTuple):
    """The result of validating a corpus."""

    listed_splits: Splits  # every utterance, measured
    used_splits: Splits  # without the unusable, leaked and repeated utterances that training does not see
    labels: LabelSummary
    issues: list[ValidationIssue]


def prepare_splits(
    splits: Splits,
    audio_directory: Path,
    max_seconds: float,
    input_type: InputType = "audio",
    progress: ProgressCallback = ignore_progress,
    *,
    is_benchmark: bool = False,
    locate_row: RowLocator = str,
) -> Splits:
    """Return the utterances of the manifests. Warnings are logged, and errors are raised together."""
    corpus = validate_splits(
        splits, audio_directory, max_seconds, input_type, progress, is_benchmark, locate_row, is_for_manifests=True
    )
    error_messages = []
    for issue in corpus.issues:
        if issue.is_fatal and not issue.is_recipe_specific:
            error_messages.append(str(issue))
        else:
            log.warning("%s", issue)
    if error_messages:
        raise UserError("\n".join(error_messages))
    return add_sentence_subsets(corpus.used_splits)


def validate_splits(
    splits: Splits,
    audio_directory: Path,
    max_seconds: float,
    input_type: InputType,
    progress: ProgressCallback,
    is_benchmark: bool,
    locate_row: RowLocator,
    is_for_manifests: bool = False,
) -> ValidatedCorpus:
    """Measure every utterance, and return all issues. Only a corpus past a limit on labels raises UserError.

    Unusable test utterances are kept, so that they are scored as errors. A benchmark's labels are used as published,
    and its standard splits lose only exact duplicates.
    """
    labels = summarize_labels(splits)
    issues = [*_find_listing_issues(splits, audio_directory), *find_missing_targets(splits, input_type)]
    leaks = []
    if input_type == "text":
        splits = {split: [_validate_text(utterance, locate_row) for utterance in splits[split]] for split in splits}
    else:
        splits, fingerprints = measure_recordings(splits, audio_directory, max_seconds, progress, is_for_manifests)
        leaks = find_recording_leaks(splits, fingerprints, audio_directory, is_benchmark)
        if not is_benchmark:
            splits = {
                split: [_validate_length(utterance, locate_row) for utterance in splits[split]] for split in splits
            }
    leaked_ids = {(leak.split, leak.utterance_id) for leak in leaks}
    used_splits = {
        split: [
            utterance
            for utterance in utterances
            if split == "test" or not (utterance.problem or (split, utterance.id) in leaked_ids)
        ]
        for split, utterances in splits.items()
    }
    issues += _find_unusable_utterances(splits, audio_directory)
    issues += _describe_leaks(leaks, used_splits)
    issues += _find_shared_speakers(splits)
    if input_type == "text" and "train" in used_splits:
        used_splits["train"], repeat_issues = _deduplicate_sentences(used_splits["train"])
        issues += repeat_issues
    if not is_benchmark:
        issues += describe_label_issues(labels, locate_row)
        issues += find_target_issues(used_splits, input_type, locate_row)
    return ValidatedCorpus(splits, used_splits, labels, issues)


def _validate_text(utterance: Utterance, locate_row: RowLocator) -> Utterance:
    if utterance.audio:
        utterance = replace(utterance, audio="")
    try:
        validate_sentence(utterance.text, "text")
    except UserError as error:
        return replace(utterance, problem=f"{locate_row(utterance.id)}: the {error}")
    return utterance


def _validate_length(utterance: Utterance, locate_row: RowLocator) -> Utterance:
    """Mark a target that is too long for its audio, and remove it, since it could not be scored either."""
    if utterance.problem or not (problem := find_excess_length(utterance)):
        return utterance
    problem = f"{locate_row(utterance.id)}: {problem}"
    return replace(utterance, problem=problem, text="", intent="", entities=(), phones="")


def _deduplicate_sentences(utterances: list[Utterance]) -> tuple[list[Utterance], list[ValidationIssue]]:
    utterances_by_key = {}
    repeated_texts = []
    for utterance in utterances:
        key = (get_sentence_key(utterance.text), utterance.semantics.fold_fillers())
        if key in utterances_by_key:
            repeated_texts.append(utterance.text)
        utterances_by_key[key] = utterance
    summary = (
        f"{len(repeated_texts)} training row(s) are skipped, since they repeat the labels and the sentence of another, "
        f"ignoring case and punctuation: {join_examples(list(dict.fromkeys(repeated_texts)), repr)}"
    )
    return list(utterances_by_key.values()), [ValidationIssue(summary, [])] if repeated_texts else []


def _find_listing_issues(splits: Splits, audio_directory: Path) -> Iterator[ValidationIssue]:
    subject = f"The corpus in {audio_directory.absolute()}"
    if empty_splits := [split for split, utterances in splits.items() if not utterances]:
        summary = f"{subject} has no {' or '.join(empty_splits)} utterances. Every split needs at least one."
        if "train" in empty_splits:
            summary += " Add training data, or pass one split alone, which is then divided."
        yield ValidationIssue(summary, [], is_fatal=True)
    # A duplicate would be scored twice in a test set, and would leak if it spanned two splits.
    counts = Counter((utterance.id, utterance.audio) for utterances in splits.values() for utterance in utterances)
    if duplicate_ids := [utterance_id for (utterance_id, _), count in counts.items() if count > 1]:
        summary = f"{subject} lists these utterances more than once. Keep one row of each:"
        yield ValidationIssue(summary, duplicate_ids, is_fatal=True)
    if invalid_paths := [ascii(audio) for _, audio in counts if audio.encode(errors="replace").decode() != audio]:
        summary = f"{subject} has file names that are not UTF-8. Rename these files or their directories:"
        yield ValidationIssue(summary, invalid_paths, is_fatal=True)


def _find_unusable_utterances(splits: Splits, audio_directory: Path) -> Iterator[ValidationIssue]:
    unusable = {split: [utterance for utterance in splits[split] if utterance.problem] for split in splits}
    details = [f"{split}: {utterance.problem}" for split, utterances in unusable.items() for utterance in utterances]
    if not details:
        return
    unusable_test_utterances = unusable.get("test", [])
    test_count = len(splits.get("test", ()))
    skipped_count = len(details) - len(unusable_test_utterances)
    non_test_count = sum(map(len, splits.values())) - test_count
    unusable_splits = [split for split in splits if splits[split] and len(unusable[split]) == len(splits[split])]
    summary = f"{len(details)} utterance(s) in {audio_directory.absolute()} cannot be used"
    is_fatal = True
    if skipped_count > _MAX_UNUSABLE_FRACTION * non_test_count:
        summary += (
            f", {skipped_count} of the {non_test_count} for training and validation, of which at most "
            f"{_MAX_UNUSABLE_FRACTION:.0%} may be skipped. Repair them or remove their rows:"
        )
    elif not all(utterance.intent or utterance.phones or utterance.text for utterance in unusable_test_utterances):
        summary += ", and a test utterance with no valid target cannot be scored. Repair them:"
    elif len(unusable_test_utterances) > _MAX_UNUSABLE_FRACTION * test_count:
        summary += (
            f", {len(unusable_test_utterances)} of the {test_count} for testing, of which at most "
            f"{_MAX_UNUSABLE_FRACTION:.0%} may count as errors. Repair them or remove their rows:"
        )
    elif unusable_splits:
        summary += f", which leaves the {unusable_splits[0]} split with none. Repair them:"
    else:
        summary += f": {skipped_count} are skipped, and {len(unusable_test_utterances)} count as test errors."
        is_fatal = False
    yield ValidationIssue(summary, details, is_fatal)


def _describe_leaks(leaks: list[RecordingLeak], used_splits: Splits) -> Iterator[ValidationIssue]:
    for split, name in _SPLIT_NAMES.items():
        details = [f"{leak.utterance_id} {leak.relation} {leak.held_out_id}" for leak in leaks if leak.split == split]
        if not details:
            continue
        cause = f"also in the {'validation or test' if split == 'train' else 'test'} split (data leakage)"
        if used_splits[split]:
            yield ValidationIssue(f"{len(details)} {name} recording(s) are skipped, since they are {cause}:", details)
        else:
            yield ValidationIssue(f"Every {name} recording is {cause}. Add others:", details, is_fatal=True)


def _find_shared_speakers(splits: Splits) -> Iterator[ValidationIssue]:
    for first_split, second_split, speakers, speaker_count in find_speaker_overlaps(splits):
        if speakers and first_split == "train":
            summary = f"{len(speakers)} of the {speaker_count} {second_split} speakers are also in the training split"
            yield ValidationIssue(f"{summary}: {join_examples(speakers, max_count=_MAX_LISTED_SPEAKERS)}", [])
