"""Checks that the tokenizers and the trainer accept a corpus's targets."""

from collections.abc import Iterator
from functools import cache

from voxrepro.config.recipe import InputType
from voxrepro.corpora.issues import RowLocator, ValidationIssue, join_examples
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.selection import list_unlabeled_utterances
from voxrepro.data.semantics import Entity
from voxrepro.data.slot_spans import MAX_UNTAGGABLE_FRACTION, find_slot_problems

# About three times the rate of fast speech. Every recording is allowed one extra second.
_MAX_RATES = {"words": 15, "characters": 100, "phones": 50}
_TARGET_COLUMNS = {"audio": ("intent", "phones", "text"), "text": ("intent", "phones")}
_MAX_EXAMPLE_COUNT = 5
_SENTENCEPIECE_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def find_excess_length(utterance: Utterance) -> str | None:
    """Return why a measured recording is too short for its target, or None if it is not."""
    text = max(utterance.text, " ".join(entity.filler for entity in utterance.entities), key=len)
    counts = {"words": len(text.split()), "characters": len(text), "phones": len(utterance.phones.split())}
    for unit, count in counts.items():
        if count > _MAX_RATES[unit] * (utterance.seconds + 1):
            return (
                f"the target has {count:,} {unit} for {utterance.seconds:.2f} s of audio, and the "
                f"limit is {_MAX_RATES[unit]} per second. Correct the target, or the recording's path or times."
            )
    return None


def find_missing_targets(splits: Splits, input_type: InputType) -> Iterator[ValidationIssue]:
    if not splits.get("test"):  # noises and impulse responses have no targets
        return
    columns = _TARGET_COLUMNS[input_type]
    labeled_splits = {
        column: [split for split in splits if any(getattr(utterance, column) for utterance in splits[split])]
        for column in columns
    }
    column = next((column for column in columns if labeled_splits[column]), None)
    if column is None:
        remedy = "'intent', 'text' or 'phones'" if input_type == "audio" else "'intent'"
        yield ValidationIssue(f"The corpus has no target labels. Add a column {remedy}.", [], is_fatal=True)
    elif unlabeled_splits := [split for split in splits if splits[split] and split not in labeled_splits[column]]:
        summary = f"The column '{column}' is empty throughout the {' and '.join(unlabeled_splits)} split. Fill it in."
        yield ValidationIssue(summary, [], is_fatal=True, is_recipe_specific=True)


def find_target_issues(splits: Splits, input_type: InputType, locate_row: RowLocator) -> Iterator[ValidationIssue]:
    """Yield the issues of the rows that a tokenizer would refuse, or would learn only in part."""
    utterances = [utterance for split in splits.values() for utterance in split]
    ids = [utterance.id for utterance in splits.get("train", ()) if _has_reserved_character(utterance)]
    if ids and input_type == "audio":
        summary = "The text or a slot of these rows has U+2581, which SentencePiece reserves. Replace it with a space:"
        yield ValidationIssue(summary, list(map(locate_row, ids)), is_fatal=True, is_recipe_specific=True)
    yield from _find_partial_columns(utterances, input_type, locate_row)
    if any(utterance.intent for utterance in utterances):
        yield from _find_slot_issues(splits, input_type, locate_row)
    elif any(utterance.entities for utterance in utterances):
        yield ValidationIssue("The slots are not learned, since the corpus has no column 'intent'.", [])


def _find_partial_columns(
    utterances: list[Utterance], input_type: InputType, locate_row: RowLocator
) -> Iterator[ValidationIssue]:
    """Yield an issue for each target that only some rows have, which is fatal if no target is complete."""
    unlabeled_ids = {
        column: [utterance.id for utterance in list_unlabeled_utterances(utterances, column)]
        for column in _TARGET_COLUMNS[input_type]
        if any(getattr(utterance, column) for utterance in utterances)
    }
    is_fatal = all(unlabeled_ids.values())
    for column, ids in unlabeled_ids.items():
        if ids:
            summary = f"{len(ids)} of the {len(utterances)} rows have no {column}, so no recipe can learn that column"
            yield ValidationIssue(f"{summary}: {join_examples(ids, locate_row)}", [], is_fatal, is_recipe_specific=True)


def _has_reserved_character(utterance: Utterance) -> bool:
    return _SENTENCEPIECE_SPACE in utterance.text or any(
        _SENTENCEPIECE_SPACE in entity.filler for entity in utterance.entities
    )


def _find_slot_issues(splits: Splits, input_type: InputType, locate_row: RowLocator) -> Iterator[ValidationIssue]:
    find_cached_problems = cache(_find_slot_problems)
    details = []
    training_problem_count = 0
    training_slot_count = 0
    for split, utterances in splits.items():
        for utterance in utterances:
            if utterance.text and utterance.entities and not utterance.problem:
                problems = find_cached_problems(utterance.text, utterance.entities)
                details += [f"{locate_row(utterance.id)}: {problem}" for problem in problems]
                if split == "train":
                    training_problem_count += len(problems)
                    training_slot_count += len(utterance.entities)
    if not details:
        return
    is_refused = training_problem_count > MAX_UNTAGGABLE_FRACTION * training_slot_count
    summary = f"A text recipe's tagger cannot learn {len(details)} slot(s), and " + (
        f"refuses a corpus in which they are over {MAX_UNTAGGABLE_FRACTION:.0%} of the training slots"
        if is_refused
        else "skips them"
    )
    summary += ". Spell each filler as in its sentence, and give each word at most one slot:"
    if input_type == "audio":  # a speech recipe generates its fillers, and accepts any
        yield ValidationIssue(summary, details[:_MAX_EXAMPLE_COUNT])
    else:
        yield ValidationIssue(summary, details, is_fatal=is_refused, is_recipe_specific=True)


def _find_slot_problems(text: str, entities: tuple[Entity, ...]) -> list[str]:
    filler_words = [word for entity in entities for word in entity.filler.split()]
    has_distinct_words = len(set(filler_words)) == len(filler_words)
    if has_distinct_words and all(f" {entity.filler} " in f" {text} " for entity in entities):
        return []  # the usual case, which needs no word segmentation
    return find_slot_problems(text, entities)
