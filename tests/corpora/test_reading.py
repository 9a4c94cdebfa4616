"""Ids, locations, and several corpora in one recipe."""

import pytest

from tests.utils.corpus_fixtures import write_beep_table, write_slurp_fixture, write_timit_fixture
from voxrepro import UserError
from voxrepro.corpora.reading import (
    detect_input_type,
    list_corpus_files,
    locate_utterances,
    read_corpus,
    select_format,
)


def write_table(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def read_utterances(*paths, input_type="audio"):
    splits = read_corpus(paths, input_type, default_split="test")
    return [utterance for utterances in splits.values() for utterance in utterances]


def test_text_ids_survive_insertion_sorting_and_label_fixes(tmp_path):
    def read_ids(*lines):
        utterances = read_utterances(write_table(tmp_path / "table.csv", "text,intent", *lines), input_type="text")
        return [utterance.id for utterance in utterances]

    ids = read_ids("wake me at six,alarm", "bye,leave", "bye,greet", "bye,leave")
    assert len(set(ids)) == 4
    edited_ids = read_ids("new,other", "bye,greet", "bye,leave", "bye,leave", "wake me at [time : six],timer")
    assert edited_ids[1:] == [ids[2], ids[1], ids[3], ids[0]]


def test_id_column_is_used_and_locations_are_rows(tmp_path):
    path = write_table(tmp_path / "table.csv", "ID,audio,text", "007,a.wav,hi", "", ",./b.wav,ho")
    assert [utterance.id for utterance in read_utterances(path)] == ["007", "b.wav"]
    assert locate_utterances([path], "audio") == {"007": f"{path}, row 2", "b.wav": f"{path}, row 4"}


@pytest.mark.parametrize(
    ("second_row", "message"),
    [("x,b.wav,ho", "'id' contains 'x'. Row 2 has the same id"), ("y,../data/a.wav,ho", "more than once. Row 2")],
)
def test_duplicate_id_or_recording_names_both_rows(tmp_path, second_row, message):
    with pytest.raises(UserError, match=f"row 3: .*{message}"):
        read_utterances(write_table(tmp_path / "data/table.csv", "id,audio,text", "x,a.wav,hi", second_row))


def test_corpora_are_merged_without_collisions(tmp_path):
    paths = [write_table(tmp_path / name / "table.csv", "id,audio,speaker,text", "1,a.wav,s1,hi") for name in "abc"]
    assert [(utterance.id, utterance.audio, utterance.speaker) for utterance in read_utterances(*paths)] == [
        ("1", "a.wav", "s1"),
        ("table:1", "../b/a.wav", "table:s1"),
        ("table-3:1", "../c/a.wav", "table-3:s1"),
    ]
    assert locate_utterances(paths, "audio")["table:1"] == f"{paths[1]}, row 2"
    assert list_corpus_files(paths[:2]) == [paths[0], tmp_path / "a/a.wav", paths[1], tmp_path / "b/a.wav"]


def test_recording_in_two_corpora_is_rejected(tmp_path):
    first_path = write_table(tmp_path / "old/table.csv", "audio,text", "a.wav,hi")
    second_path = write_table(tmp_path / "new/table.csv", "audio,text", f"{tmp_path}/old/a.wav,hi")
    with pytest.raises(UserError, match=r"new/table.csv, row 2: .* more than once\. .*old/table.csv, row 2"):
        read_utterances(first_path, second_path)
    with pytest.raises(UserError, match="given twice"):
        read_utterances(first_path, first_path)


def test_sentence_of_a_test_file_is_not_trained_on_from_another_corpus(tmp_path):
    first_path = write_table(tmp_path / "chat.csv", "text,intent", *(f"say {index},go" for index in range(60)))
    second_path = write_table(tmp_path / "chat_test.csv", "text,intent", *(f"Say {index}!,go" for index in range(10)))
    splits = read_corpus([first_path, second_path], "text")
    assert {f"Say {index}!" for index in range(10)} <= {utterance.text for utterance in splits["test"]}
    assert min(int(utterance.text.split()[1]) for utterance in splits["train"]) >= 10


def test_benchmark_is_merged_with_a_table(tmp_path):
    paths = [write_beep_table(tmp_path / "beeps"), write_slurp_fixture(tmp_path / "slurp")]
    splits = read_corpus(paths, "audio")
    assert list(map(len, splits.values())) == [24 + 4, 6 + 2, 6 + 2]
    assert all((tmp_path / "beeps" / utterance.audio).is_file() for utterance in splits["test"])
    assert not select_format(paths[::-1]).facts.may_embed_audio
    with pytest.raises(UserError, match=r"TIMIT.*Use it alone"):
        read_corpus([paths[0], write_timit_fixture(tmp_path / "timit")], "audio")


def test_input_type_follows_the_column_option(tmp_path):
    paths = [write_table(tmp_path / "table.csv", "where,text", "a.wav,hi")]
    assert (detect_input_type(paths), detect_input_type(paths, {"audio": "where"})) == ("text", "audio")


def test_corpus_without_labels_is_not_merged_as_silence(tmp_path):
    first_path = write_table(tmp_path / "old.csv", "audio,text", "a.wav,hi")
    with pytest.raises(UserError, match=r"new\.csv has no transcripts, intents or phones, unlike .*old\.csv"):
        read_utterances(first_path, write_table(tmp_path / "new.csv", "audio,said", "b.wav,ho"))


def test_test_file_is_the_whole_test_split(tmp_path):
    first_path = write_table(tmp_path / "chat.csv", "text,intent", *(f"say {index},go" for index in range(60)))
    splits = read_corpus([first_path, write_table(tmp_path / "chat_test.csv", "text,intent", "run,go")], "text")
    assert [utterance.text for utterance in splits["test"]] == ["run"]
    assert 0 < len(splits["valid"]) < 15


def test_unknown_directory_names_its_tables(tmp_path):
    write_table(tmp_path / "orders.csv", "audio,text", "a.wav,hi")
    write_table(tmp_path / "notes.txt", "recorded in May")
    with pytest.raises(UserError, match=r"Pass one of its entries: orders\.csv\. "):
        read_utterances(tmp_path)


def test_metadata_named_like_a_slot_or_a_recording_is_not_one(tmp_path):
    record = '{"file": "chat.txt", "intent": "wake", "annot_utt": "at [time : six]", "slot_method": [{"slot": "time"}]}'
    path = write_table(tmp_path / "table.jsonl", record)
    assert detect_input_type([path]) == "text"
    assert [entity[:2] for entity in read_utterances(path, input_type="text")[0].entities] == [("time", "six")]
