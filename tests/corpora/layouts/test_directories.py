"""Splits from names, class directories, transcript files, and what detection must leave alone."""

from pathlib import Path

import pytest

from tests.corpora.layouts.writers import write_text
from voxrepro.corpora import detect_format, get_format
from voxrepro.corpora.layouts.factory import assign_split_cells
from voxrepro.corpora.reading import list_corpus_files, read_corpus
from voxrepro.utils.errors import UserError


def write_tree(root, names, contents=None):
    for name, text in (dict.fromkeys(names.split(), "") | (contents or {})).items():
        write_text(root / name, text)
    return root


def read_cells(root, *columns):
    rows = get_format(detect_format(root)).read_rows(root, {})
    return [tuple(row.cells.get(column, "") for column in columns) for row in rows]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train-clean-100/a.txt dev-other/a.txt test_eval92/a.txt", "train valid test"),
        ("training.csv eval.csv", "train test"),
        ("training.csv eval.csv testset.csv", "train valid test"),
        ("cv-valid-train.csv cv-valid-dev.csv cv-valid-test.csv", "train valid test"),
        ("nlu.yml test_nlu.yml", "train test"),
        ("train.csv test.csv constraints.csv devices.csv", "train test"),
        ("test-clean.csv test-other.csv", "none none"),
    ],
)
def test_names_give_splits(names, expected):
    root = Path("/test/corpus")
    cells = assign_split_cells(root, [root / name for name in names.split()], uses_file_names=True)
    assert [cell.get("split", "none") for cell in cells.values()] == expected.split()


def test_merged_tables_are_read_once_and_test_sets_become_subsets(tmp_path):
    rows = {"train": "abc", "train-1": "ab", "dev": "d", "test": "ef", "test-clean": "e", "test-other": "f"}
    contents = {
        f"{name}.csv": "audio,text\n" + "".join(f"{key}.wav,{key}\n" for key in keys) for name, keys in rows.items()
    }
    splits = read_corpus([write_tree(tmp_path, "", contents)], "audio")
    assert sorted(utterance.text for utterance in splits["train"]) == ["a", "b", "c"]
    assert {utterance.text: utterance.subsets for utterance in splits["test"]} == {
        "e": ("test_clean",),
        "f": ("test_other",),
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("car/a.wav train/a.wav README.txt", [("car", ""), ("train", "")]),
        ("audio/no/a.wav audio/yes/a.wav", [("no", ""), ("yes", "")]),
        ("test/no/a.wav train/no/a.wav train/test/a.wav", [("no", "test"), ("no", "train"), ("test", "train")]),
    ],
)
def test_directories_are_classes(tmp_path, names, expected):
    assert read_cells(write_tree(tmp_path, names), "intent", "split") == expected


def test_speech_commands_has_lists_and_speakers(tmp_path):
    names = "no/1a_nohash_0.wav no/2b_nohash_0.wav yes/3c_nohash_1.wav _background_noise_/tap.wav"
    lists = {
        "validation_list.txt": "no/2b_nohash_0.wav\nup/2b_nohash_0.wav\n",
        "testing_list.txt": "yes/3c_nohash_1.wav",
    }
    expected = [("no", "1a", "train"), ("no", "2b", "valid"), ("yes", "3c", "test")]
    assert read_cells(write_tree(tmp_path, names, lists), "intent", "speaker", "split") == expected
    assert {path.name for path in list_corpus_files([tmp_path])} >= {*lists, "1a_nohash_0.wav"}


def test_transcripts_are_detected_among_many_other_files(tmp_path):
    write_tree(tmp_path, " ".join(f"{index}.log" for index in range(1100)) + " clips/a.wav clips/a.txt")
    assert detect_format(tmp_path) == "transcript_files"


def test_a_recording_name_gives_no_split(tmp_path):
    write_tree(tmp_path, "test_1.wav train_station.wav", {"test_1.txt": "1 2 3", "train_station.wav.txt": "two\nlines"})
    assert read_cells(tmp_path, "text", "split", "speaker") == [("1 2 3", "", ""), ("two lines", "", "")]


@pytest.mark.parametrize(
    ("names", "contents", "message"),
    [
        ("ann/a.wav bob/b.wav labels.csv", {}, r"labels.csv may contain the labels .* pass that file"),
        ("wav/p1/a.wav wav/p2/b.wav txt/p1/a.txt", {}, r"a.txt may contain the labels"),
        ("no/a.wav yes/a.wav yes/ann/a.wav", {}, r"class of .*yes/ann/a.wav is ambiguous\. Put"),
        ("no/a.wav yes/a.wav b.wav", {}, r"is ambiguous\. Put"),
        ("no/a.wav yes/a.wav", {"testing_list.txt": "no/a.wav\nno/b.wav"}, r"line 2: 'no/b.wav' is not a recording"),
        ("a.wav b.wav", {"a.txt": "x"}, r"b.wav has no transcript beside it\. Add b.txt"),
        ("a.wav", {"a.lab": "0 1200000 sil\n1200000 3400000 ah"}, r"a.lab, line 1 starts with two times"),
        ("train/wav.scp holdout/wav.scp", {}, r"holdout/wav.scp has no split in its path.* Put"),
    ],
)
def test_ambiguous_tree_is_refused(tmp_path, names, contents, message):
    with pytest.raises(UserError, match=message):
        read_cells(write_tree(tmp_path, names, contents))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train.jsonl devel.jsonl test.jsonl slurp_real/a.flac slurp_synth/b.flac", "slurp"),
        ("data/train_data.csv data/valid_data.csv wavs/speakers/a/a.wav wavs/speakers/b/b.wav", "fsc"),
        ("TRAIN/DR1/FCJF0/SI648.WAV TRAIN/DR1/FCJF0/SI648.TXT train_data.csv test_data.csv", "timit"),
        ("disc1/sw02001.sph disc2/sw03001.sph data/train/wav.scp", "switchboard"),
        ("train/a.wav test/b.wav", None),
        ("a.wav b.wav", None),
    ],
)
def test_layouts_do_not_shadow_other_directories(tmp_path, names, expected):
    assert detect_format(write_tree(tmp_path, names)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,audio,wav,start,stop,text\nu,a.wav,yes,1,2,x"),
        ("a.csv", "audio,text\na.wav,my id is on the wav"),
        ("a.csv", "text,intent\nsend the id of the wav,send"),
        ("metadata.csv", "audio,file_name,text\na.wav,a,x"),
        ("a.jsonl", '{"audio": "a.wav", "id": "u", "recording_id": "r", "start": 1, "duration": 2}'),
    ],
)
def test_layouts_do_not_shadow_tables(tmp_path, name, text):
    assert detect_format(write_text(tmp_path / name, text)) == "table"
