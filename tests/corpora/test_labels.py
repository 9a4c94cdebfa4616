"""The counts of labels, and the suspect ones."""

import pytest

from voxrepro import UserError
from voxrepro.corpora.labels import MAX_INTENT_COUNT, IntentConflict, summarize_labels
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity


def summarize_intents(**intents_by_split):
    splits = {
        split: [Utterance(f"{split}{index}", intent=intent) for index, intent in enumerate(intents)]
        for split, intents in intents_by_split.items()
    }
    return summarize_labels(splits)


@pytest.mark.parametrize(
    "variant", ["play_music.", "play music", "playmusic", "Play-Music", "paly_music", "play_musik"]
)
def test_rare_variant_of_an_intent_is_suspect(variant):
    (suspect,) = summarize_intents(train=["play_music"] * 5 + [variant], test=["play_music"]).suspects
    assert (suspect.label, suspect.similar_label, suspect.utterance_ids) == (variant, "play_music", ["train5"])


@pytest.mark.parametrize(
    "intents",
    [["floor_1"] * 9 + ["floor_2"], ["left", "lift"], ["c++", "c#", "c"], ["on"] * 9 + ["no", "none", "NA", "#1"]],
)
def test_distinct_intents_are_not_suspect(intents):
    assert summarize_intents(train=intents, test=intents).suspects == []


def test_error_values_and_untrained_labels_are_suspect():
    summary = summarize_intents(train=["book", "#REF!", "#DIV/0!"], valid=["book"], test=["boook", "boook", "hum"])
    assert {suspect.label: suspect[3:] for suspect in summary.suspects} == {
        "#REF!": (None, True, False),
        "#DIV/0!": (None, True, False),
        "boook": ("book", False, True),
        "hum": (None, False, True),
    }
    assert summary.intents["book"] == {"train": 1, "valid": 1, "test": 0}


def test_slot_types_are_counted_once_per_utterance():
    entities = (Entity("city", "Oslo"), Entity("city", "Rome"))
    summary = summarize_labels(
        {"train": [Utterance("a", entities=entities)], "test": [Utterance("b", entities=(Entity("citty", "Bonn"),))]}
    )
    assert summary.slots == {"city": {"train": 1, "test": 0}, "citty": {"train": 0, "test": 1}}
    assert [(suspect.kind, suspect.similar_label) for suspect in summary.suspects] == [("slot", "city")]


def test_sentence_with_two_intents_is_a_conflict_across_splits_and_despite_punctuation():
    splits = {
        "train": [Utterance("a", text="Not now!", intent="deny"), Utterance("b", text="+1", intent="agree")],
        "test": [Utterance("c", text="not now", intent="snooze"), Utterance("d", text="-1", intent="deny")],
    }
    assert summarize_labels(splits).conflicts == [IntentConflict("Not now!", {"deny": ["a"], "snooze": ["c"]})]


def test_too_many_intents_are_rejected():
    with pytest.raises(UserError, match="5,001 distinct intents, and the limit is 5,000"):
        summarize_intents(train=map(str, range(MAX_INTENT_COUNT + 1)))
