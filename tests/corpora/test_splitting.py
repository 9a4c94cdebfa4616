"""The assignment of a table's rows to splits."""

import zlib
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils.corpus_fixtures import read_table_splits
from voxrepro import UserError
from voxrepro.corpora.splitting import count_moved_utterances
from voxrepro.data.manifest import Utterance


def split_table(table_path, header, lines, input_type="audio"):
    table_path.parent.mkdir(parents=True, exist_ok=True)
    table_path.write_text("\n".join([header, *lines]), encoding="utf-8")
    return read_table_splits(table_path, input_type)


def map_splits(splits, attribute="text"):
    return {(getattr(utterance, attribute), split) for split in splits for utterance in splits[split]}


@pytest.mark.parametrize(
    ("header", "line", "key", "input_type"),
    [
        ("audio,text", "clips/{0}.wav,{0}", "clips/{0}.wav", "audio"),
        ("audio,text", "{0}.flac,{0}", "{0}.flac", "audio"),
        ("audio,text,speaker", "{0}.wav,{0},Speaker {0}", "Speaker {0}", "audio"),
        ("text,intent", "{0},go", "{0}", "text"),
    ],
)
def test_assignment_is_the_released_one(tmp_path, header, line, key, input_type):
    splits = split_table(tmp_path / "table.csv", header, map(line.format, range(200)), input_type)
    bucket_splits = ["train"] * 8 + ["valid", "test"]
    expected = {(str(index), bucket_splits[zlib.crc32(key.format(index).encode()) % 10]) for index in range(200)}
    assert map_splits(splits) == expected


@pytest.mark.parametrize("directory", ["", "clips/", "monday/"])
@pytest.mark.parametrize(
    ("table_name", "prefix"),
    [
        ("orders/table.csv", "./"),
        ("orders/table.csv", "{root}/orders/"),
        ("orders/table.csv", "../orders/"),
        ("table.csv", "orders\\"),
        ("more/table.csv", "../orders/"),
        ("another/machine/table.csv", ""),
    ],
)
def test_split_is_independent_of_the_spelling_of_a_path(tmp_path, directory, table_name, prefix):
    lines = [f"{directory}café {index}.wav,{index}" for index in range(40)]
    expected = split_table(tmp_path / "orders/table.csv", "audio,text", lines)
    lines = [prefix.format(root=tmp_path) + line.replace("é", "e\u0301") for line in lines]
    assert map_splits(split_table(tmp_path / table_name, "audio,text", lines)) == map_splits(expected)


def test_splits_are_speaker_disjoint_and_stable_when_rows_are_added(tmp_path):
    def split_rows(row_count):
        lines = [f"{index}.wav,speaker {index % 60},{index}" for index in range(row_count)]
        return split_table(tmp_path / "table.csv", "audio,speaker,text", lines)

    assert map_splits(split_rows(200)) < map_splits(split_rows(400))
    assert len(map_splits(split_rows(400), "speaker")) == 60


@settings(derandomize=True, max_examples=40)
@given(st.lists(st.sampled_from([10, 20, 300]), min_size=1, max_size=8), st.integers(0, 9), st.randoms())
def test_training_has_most_rows_and_every_intent_in_any_row_order(tmp_path_factory, sizes, rare_count, random):
    lines = [f"{name}-{index}.wav,s{name},i{index % 2}" for name, size in enumerate(sizes) for index in range(size)]
    lines += [f"rare-{index}.wav,s{index % len(sizes)},rare{index}" for index in range(rare_count)]
    table_path = tmp_path_factory.getbasetemp() / "speakers.csv"
    splits = split_table(table_path, "audio,speaker,intent", lines)
    assert all(splits.values())
    assert len(splits["train"]) >= 0.6 * len(lines)
    assert len({utterance.intent for utterance in splits["train"]}) == 2 + rare_count
    random.shuffle(lines)
    assert map_splits(split_table(table_path, "audio,speaker,intent", lines), "id") == map_splits(splits, "id")


@pytest.mark.parametrize("sizes", [[200, 10, 10], [10, 200, 10], [10, 10, 200], [9] * 3, [9] * 4, [9] * 5, [9] * 8])
def test_held_out_speakers_are_not_in_training(tmp_path, sizes):
    lines = [f"{name}-{index}.wav,s{name},go" for name, size in enumerate(sizes) for index in range(size)]
    splits = split_table(tmp_path / "table.csv", "audio,speaker,intent", lines)
    speakers = {split: {utterance.speaker for utterance in splits[split]} for split in splits}
    assert all(speakers.values())
    assert speakers["train"].isdisjoint(speakers["valid"] | speakers["test"])


def test_speakers_of_one_recording_stay_together(tmp_path):
    lines = [f"call{index // 2}.wav,{index},{index + 1},s{index},hi" for index in range(80)]
    splits = split_table(tmp_path / "table.csv", "audio,start,end,speaker,text", lines)
    assert len(map_splits(splits, "audio")) == 40


def test_recordings_with_one_file_name_are_divided_stably(tmp_path):
    lines = [f"{index}/take.wav,hi" for index in range(200)]
    old_splits = split_table(tmp_path / "table.csv", "audio,text", lines[:100])
    new_splits = split_table(tmp_path / "table.csv", "audio,text", lines)
    assert 70 < len(old_splits["train"]) < 90
    assert map_splits(old_splits, "audio") < map_splits(new_splits, "audio")


def test_duplicates_of_a_sentence_stay_together(tmp_path):
    lines = [f"{verb} {index},go" for index in range(60) for verb in ("Call", "call!")]
    splits = split_table(tmp_path / "table.csv", "text,intent", lines, "text")
    assert len({(text.split()[1], split) for text, split in map_splits(splits)}) == 60


@pytest.mark.parametrize("other_split", ["train", "valid", "test"])
def test_missing_splits_are_taken_from_training(tmp_path, other_split):
    lines = [f"{index}.wav,{index},{'train' if index < 90 else other_split}" for index in range(100)]
    splits = split_table(tmp_path / "table.csv", "audio,text,split", lines)
    assert all(splits.values())
    assert len(splits["train"]) > 70
    if other_split != "train":
        assert [int(utterance.text) for utterance in splits[other_split]] == list(range(90, 100))


def test_table_with_too_few_rows_is_rejected(tmp_path):
    with pytest.raises(UserError, match="too small to split"):
        split_table(tmp_path / "table.csv", "audio,text", ["a.wav,hi", "b.wav,ho"])


def test_moves_are_counted_by_content():
    old_splits = {
        "train": [Utterance("row 2", text="hi"), Utterance("a", "/data/a.wav"), Utterance("b", "b.wav")],
        "test": [Utterance("row 3", text="ho"), Utterance("removed", "c.wav")],
    }
    new_splits = {
        "train": [Utterance("1f", text="hi"), Utterance("1f-2", text="hi"), Utterance("2e", text="ho")],
        "test": [Utterance("a", "a.wav"), Utterance("b", "b.wav"), Utterance("added", "d.wav")],
    }
    assert count_moved_utterances(old_splits, new_splits) == Counter({("train", "test"): 2, ("test", "train"): 1})
    assert count_moved_utterances(new_splits, new_splits) == {}


@pytest.mark.parametrize("directory", ["", "wav/"])
def test_file_names_that_stand_for_intents_hold_out_no_whole_intent(tmp_path, directory):
    lines = [f"person{index}/{directory}cmd{intent}.wav,i{intent}" for index in range(30) for intent in range(20)]
    splits = split_table(tmp_path / "table.csv", "audio,intent", lines)
    assert min(Counter(utterance.intent for utterance in splits["train"]).values()) > 15
    assert len({utterance.intent for utterance in splits["test"]}) > 15


def test_directory_that_reuses_numbered_file_names_moves_no_rows(tmp_path):
    lines = [f"day{day}/{index}.wav,i{index * day % 7}" for day in (1, 2) for index in range(100)]
    old_splits = split_table(tmp_path / "table.csv", "audio,intent", lines[:100])
    new_splits = split_table(tmp_path / "table.csv", "audio,intent", lines)
    assert map_splits(old_splits, "audio") < map_splits(new_splits, "audio")


def test_every_slot_type_reaches_training(tmp_path):
    lines = [f"say {index},go" for index in range(60)] + [f"to [slot{index} : {index}],go" for index in range(30)]
    splits = split_table(tmp_path / "table.csv", "text,intent", lines, "text")
    assert len({entity.type for utterance in splits["train"] for entity in utterance.entities}) == 30
