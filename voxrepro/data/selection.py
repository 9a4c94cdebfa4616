"""Selection of a split's utterances, and of their target labels, by a recipe's `data` settings."""

from collections.abc import Sequence
from dataclasses import replace

from voxrepro.config.recipe import DataConfig, TargetType
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import HELD_OUT, Utterance
from voxrepro.data.timit_phones import fold_phones
from voxrepro.utils.errors import UserError

_TARGET_COLUMNS = {"semantics": "intent", "phones": "phones", "text": "text"}


def select_utterances(
    utterances: Sequence[Utterance], config: DataConfig, facts: CorpusFacts, corpus_name: str
) -> list[Utterance]:
    """Return the utterances of a split that the recipe uses, with TIMIT's phones folded to `config.timit_phones`."""
    require_target(utterances, config.target, facts, corpus_name)
    if facts.is_benchmark if config.drop_held_out_sentences == "auto" else config.drop_held_out_sentences:
        utterances = [utterance for utterance in utterances if HELD_OUT not in utterance.subsets]
    if not utterances:
        raise UserError(
            f"Every training sentence of {corpus_name} is also in its validation or test split. Use other splits, or "
            "set data.drop_held_out_sentences to false."
        )
    if facts.scoring == "timit":
        return [
            replace(utterance, phones=fold_phones(utterance.phones, config.timit_phones)) for utterance in utterances
        ]
    return list(utterances)


def require_target(utterances: Sequence[Utterance], target: TargetType, facts: CorpusFacts, corpus_name: str) -> None:
    """Raise a `UserError` if the utterances lack the labels that `target` needs."""
    column = _TARGET_COLUMNS[target]
    if not any(getattr(utterance, column) for utterance in utterances):
        raise UserError(
            f"This recipe learns {target}, and {corpus_name} has none. Use a corpus with such labels, such as a table "
            f"with the column '{column}', or choose another recipe."
        )
    if unlabeled := list_unlabeled_utterances(utterances, column):
        raise UserError(
            f"{len(unlabeled)} utterance(s) of {corpus_name} have no {column}, such as {unlabeled[0].id}. Label them, "
            "or remove them."
        )


def list_unlabeled_utterances(utterances: Sequence[Utterance], column: str) -> list[Utterance]:
    """Return the usable utterances without `column`. An empty text with no other label is the transcript of silence."""
    return [
        utterance
        for utterance in utterances
        if not (getattr(utterance, column) or utterance.problem)
        and (column != "text" or utterance.intent or utterance.phones)
    ]
