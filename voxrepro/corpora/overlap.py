"""Data leakage between the splits of a corpus: shared speakers and sentences."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from voxrepro.data.manifest import HELD_OUT, UNSEEN, Splits, Utterance
from voxrepro.data.text_normalization import normalize_sentence

get_sentence_key = lru_cache(2**19)(normalize_sentence)  # several checks need the key of every sentence


class SplitOverlap(NamedTuple):
    """The speakers, or the sentences, that occur in both of two splits."""

    first_split: str
    second_split: str
    shared_values: list[str]
    second_split_count: int  # of distinct values, shared or not


def find_speaker_overlaps(splits: Splits) -> list[SplitOverlap]:
    return _find_overlaps(splits, lambda utterance: utterance.speaker or "")


def find_sentence_overlaps(splits: Splits) -> list[SplitOverlap]:
    return _find_overlaps(splits, lambda utterance: get_sentence_key(utterance.text))


def add_sentence_subsets(splits: Splits) -> Splits:
    """Return `splits` with the subsets `UNSEEN` in the test split and `HELD_OUT` in the training split."""

    def collect_sentences(*split_names: str) -> set[str]:
        return {get_sentence_key(utterance.text) for split in split_names for utterance in splits.get(split, ())} - {""}

    def add_subset(split: str, subset: str, sentences: set[str]) -> list[Utterance]:
        return [
            replace(utterance, subsets=(*utterance.subsets, subset))
            if get_sentence_key(utterance.text) in sentences
            else utterance
            for utterance in splits[split]
        ]

    training_sentences = collect_sentences("train")
    held_out_sentences = collect_sentences("valid", "test")
    if not training_sentences or not held_out_sentences:
        return splits
    return splits | {
        "train": add_subset("train", HELD_OUT, held_out_sentences),
        "test": add_subset("test", UNSEEN, held_out_sentences - training_sentences),
    }


def _find_overlaps(splits: Splits, get_value: Callable[[Utterance], str]) -> list[SplitOverlap]:
    values = {split: set(map(get_value, utterances)) - {""} for split, utterances in splits.items()}
    return [
        SplitOverlap(first, second, sorted(values[first] & values[second]), len(values[second]))
        for first, second in combinations(values, 2)
        if values[first] and values[second]
    ]
