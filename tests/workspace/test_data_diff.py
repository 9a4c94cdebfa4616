"""`voxrepro diff`."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.workspace.data_diff import compare_splits, format_diff


def build_rows(labels):
    return [Utterance(f"row {index}", text=text, intent=intent) for index, (text, intent) in enumerate(labels)]


def test_each_kind_of_change_is_listed_although_row_numbers_shift():
    old_utterances = build_rows([("hi", "greet"), ("bye", "greet"), ("tea", "order"), ("old\x1b[0m", "order")])
    new_utterances = build_rows([("café", "order"), ("hi", "greet"), ("bye", "leave"), ("tea", "order")])
    new_utterances[3] = replace(new_utterances[3], entities=(Entity("drink", "tea"),))
    diff = compare_splits({"train": old_utterances}, {"train": new_utterances[:3], "test": new_utterances[3:]})
    assert format_diff(diff).splitlines() == [
        'added      train  "row 0"  "café"  "order"',
        'removed    train  "row 3"  "old\\u001b[0m"  "order"',
        'relabeled  train  "row 2"  "bye"  intent: "greet" -> "leave"',
        'relabeled  test  "row 3"  "tea"  entities: "" -> "[drink : tea]"',
        'moved      train -> test  "row 3"  "tea"',
        "1 added, 1 removed, 2 relabeled, 1 moved",
    ]


def test_recording_is_identified_by_its_samples():
    first = Utterance("a.wav", "a.wav", text="won", seconds=1.0, checksum=1)
    second = Utterance("b.wav", "b.wav", text="two", seconds=1.0, checksum=2)
    edited = [replace(first, id="clips/a.wav", audio="clips/a.wav", text="one"), replace(second, checksum=3)]
    diff = compare_splits({"test": [first, second]}, {"test": edited})
    assert [change["id"] for change in diff["added"] + diff["removed"]] == ["b.wav", "b.wav"]
    assert diff["relabeled"] == [
        {"id": "clips/a.wav", "split": "test", "text": "one", "old": {"text": "won"}, "new": {"text": "one"}}
    ]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy"))), st.randoms())
def test_reordering_rows_with_repeated_sentences_changes_nothing(labels, rng):
    diff = compare_splits({"train": build_rows(labels)}, {"train": build_rows(rng.sample(labels, len(labels)))})
    assert format_diff(diff) == "No changes."


def test_lossy_recording_matches_its_released_entry_despite_another_checksum():
    released = Utterance("a.mp3", "a.mp3", text="one", seconds=1.0, checksum=1)
    current = replace(released, seconds=1.02, checksum=2, sketch=(3, 4))
    assert format_diff(compare_splits({"test": [released]}, {"test": [current]})) == "No changes."
