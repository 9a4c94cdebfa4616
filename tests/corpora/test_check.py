"""The report of `voxrepro check`."""

import json
import re

import pytest
from typer.testing import CliRunner

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import (
    prepare_corpus,
    write_beep_table,
    write_fsc_fixture,
    write_slurp_fixture,
    write_timit_fixture,
)
from voxrepro import UserError
from voxrepro.cli.commands import app
from voxrepro.corpora.check import check_corpus, format_check_report
from voxrepro.data.audio import write_audio
from voxrepro.tokenizer.bio_tags import BIOTokenizer


def run_check(*arguments):
    """Return the JSON report, after verifying that the text report and the exit status agree with it."""
    command = ["check", *map(str, arguments)]
    text_result = CliRunner().invoke(app, command, catch_exceptions=False)
    json_result = CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False)
    report = json.loads(json_result.stdout)
    expected_status = 0 if report["usable"] else 1
    assert text_result.exit_code == expected_status
    assert json_result.exit_code == expected_status
    for problem in report["problems"]:
        assert problem in text_result.stdout
    return report


@pytest.mark.parametrize(
    ("write_corpus", "format_name", "test_statistics", "problem_count"),
    [
        (write_slurp_fixture, "slurp", {"utterances": 2, "seconds": 1.0, "speakers": 0}, 0),
        (write_fsc_fixture, "fsc", {"utterances": 2, "seconds": 0.6, "speakers": 1}, 0),
        (write_timit_fixture, "timit", {"utterances": 2, "seconds": 0.6, "speakers": 1}, 1),  # nonstandard split sizes
        (write_beep_table, "table", {"utterances": 6, "seconds": 2.1, "speakers": 0}, 0),
    ],
)
def test_format_is_detected_and_splits_are_counted(tmp_path, write_corpus, format_name, test_statistics, problem_count):
    report = run_check(write_corpus(tmp_path))
    assert report["format"] == format_name
    assert report["splits"]["test"] == test_statistics
    assert report["usable"]
    assert len(report["problems"]) == problem_count


def test_list_of_unreadable_recordings_is_not_truncated(tmp_path):
    table_path = write_beep_table(tmp_path)
    missing_rows = "".join(f"missing {index}.wav,train,stop,\n" for index in range(250))
    table_path.write_text(table_path.read_text() + missing_rows)
    (tmp_path / "clips/test 1.wav").write_text("not audio")
    report = run_check(table_path)
    assert not report["usable"]
    assert report["splits"]["train"]["utterances"] == 274
    assert sum(".wav is" in problem for problem in report["problems"]) == 251


def test_shared_speakers_and_sentences_are_counted(tmp_path):
    listing_path = write_fsc_fixture(tmp_path) / "data/test_data.csv"
    listing_path.write_text(listing_path.read_text().replace(",s2,", ",s0,").replace("hot", "warm"))
    report = run_check(tmp_path)
    assert report["shared"] == {
        "speakers": {"train_valid": 0, "train_test": 1, "valid_test": 0},
        "sentences": {"train_valid": 2, "train_test": 1, "valid_test": 1},
    }
    assert report["problems"] == ["1 of the 1 test speakers are also in the training split: s0"]


def test_plain_directory_of_recordings_requires_a_format(tmp_path):
    write_beep_table(tmp_path).unlink()
    assert "--format noise" in run_check(tmp_path)["problems"][0]
    assert run_check(tmp_path, "--format", "noise")["splits"]["train"]["utterances"] == 36


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("valid_data.csv", "text,intent\nshare my location,share\n"),
        ("devel.jsonl", '{"text": "hi", "intent": "greet"}\n'),
    ],
)
def test_file_name_of_a_benchmark_does_not_identify_it(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert check_corpus(tmp_path)["format"] not in ("fsc", "slurp")


def test_missing_path_is_reported(tmp_path):
    assert "does not exist" in run_check(tmp_path / "missing")["problems"][0]


def test_table_without_a_target_column_is_reported(tmp_path):
    table_path = write_beep_table(tmp_path)
    table_path.write_text(table_path.read_text().replace("intent", "meaning"))
    assert "has no target labels" in str(run_check(table_path)["problems"])


def test_listing_file_of_a_corpus_suggests_its_directory(tmp_path):
    assert "Pass its directory" in str(run_check(write_fsc_fixture(tmp_path) / "data/train_data.csv")["problems"])


def test_invalid_rows_and_unreadable_recordings_are_reported_together(tmp_path):
    table_path = write_beep_table(tmp_path)
    text = table_path.read_text()
    table_path.write_text(text.replace("0.wav,valid,", "0.wav,vaild,").replace("2.wav,test,stop", "2.wav,test,"))
    (tmp_path / "clips/test 1.wav").unlink()
    report = run_check(table_path)
    assert not report["usable"]
    assert report["splits"]["test"]["utterances"] == 5
    assert re.search(r"row 26: the column 'split'.*row 34: the column 'intent'.*test 1\.wav", str(report["problems"]))


def test_slurp_without_audio_is_checked_as_text(shared_data):
    report = check_corpus(shared_data / "slurp")
    assert report["usable"]
    assert report["splits"]["test"]["utterances"] == 2974
    assert "It has no recordings" in format_check_report(report).splitlines()[-1]


def write_table(path, header, *rows):
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def write_clips(directory, names):
    for seed, name in enumerate(names):
        write_audio(directory / f"{name}.wav", generate_white_noise(0.5, seed))


def test_labels_of_several_tables_are_counted_and_suspect_rows_are_named(tmp_path):
    first_path = write_table(
        tmp_path / "a.csv", "text,goal,split", "hi,greet,train", "hey,greet,valid", "ciao,leave,train"
    )
    second_path = write_table(tmp_path / "b.csv", "text,goal,split", "yo,gret,test", "Ciao!,greet,train")
    arguments = [first_path, second_path, "--column", "intent=goal"]
    report = run_check(*arguments)
    assert report["usable"]
    assert report["intents"]["greet"] == {"train": 2, "valid": 1, "test": 0}
    problems = "\n".join(report["problems"])
    assert re.search(r"'gret' resembles 'greet' and is not in the training split.*b\.csv, row 2", problems)
    assert re.search(r"'ciao' is 'leave' \(.*a\.csv, row 4\) and 'greet' \(.*b\.csv, row 3\)", problems)
    assert "Intents (3): greet 3, gret 1, leave 1" in CliRunner().invoke(app, ["check", *map(str, arguments)]).stdout


@pytest.mark.parametrize(
    ("cells", "is_usable"),
    [
        ("부산역까지 가자,부산,", True),
        ("Isparta lütfen,ısparta,", True),  # noqa: RUF001
        ("to Bern airport,Bern,Bern airport", False),
        ("to the capital,Bern,", False),
    ],
)
def test_check_passes_exactly_the_slots_that_the_tagger_accepts(tmp_path, cells, is_usable):
    rows = [f"train,go,{cells}", "valid,go,away,,", "test,go,home,,"]
    table_path = write_table(tmp_path / "a.csv", "split,intent,text,slot.city,slot.place", *rows)
    report = run_check(table_path)
    assert report["usable"] == is_usable
    utterances = prepare_corpus("table", table_path, "text")["train"]  # another tokenizer may accept it
    if is_usable:
        assert BIOTokenizer.train_vocabulary(utterances).slots == ["city"]
    else:
        assert "a.csv, row 2: The" in report["problems"][-1]
        with pytest.raises(UserError):
            BIOTokenizer.train_vocabulary(utterances)


@pytest.mark.parametrize(
    ("texts", "expected_problem"),
    [
        (["yes", "no", "la " * 300], r"row 4: the target has 300 words for 0\.50 s"),
        (["x" * 200, "no", "yes"], "row 2: the target has 200 characters"),
        (["a\N{LOWER ONE EIGHTH BLOCK}b", "no", "yes"], r"U\+2581.*row 2"),
        (["yes", "", "no"], "'text' is empty throughout the valid split"),
    ],
    ids=["words", "characters", "reserved", "empty"],
)
def test_transcript_that_a_later_stage_cannot_use_is_rejected(tmp_path, texts, expected_problem):
    splits = ["train", "valid", "test"]
    write_clips(tmp_path, splits)
    rows = [f"{split}.wav,{split},{text}" for split, text in zip(splits, texts, strict=True)]
    report = run_check(write_table(tmp_path / "a.csv", "audio,split,text", *rows))
    assert not report["usable"]
    assert re.search(expected_problem, " ".join(report["problems"]))


def test_limit_on_intents_is_named_even_if_no_row_can_be_held_out(tmp_path, monkeypatch):
    monkeypatch.setattr("voxrepro.corpora.labels.MAX_INTENT_COUNT", 20)
    table_path = write_table(tmp_path / "a.csv", "text,intent", *(f"say {index},id{index}" for index in range(21)))
    assert "21 distinct intents, and the limit is 20" in run_check(table_path)["problems"][-1]


def test_silent_clip_with_an_empty_transcript_is_usable(tmp_path):
    write_clips(tmp_path, "abcd")
    rows = ["a.wav,train,yes", "b.wav,valid,no", "c.wav,test,yes", "d.wav,test,"]
    report = run_check(write_table(tmp_path / "a.csv", "audio,split,text", *rows))
    assert report["usable"]
    assert report["splits"]["test"]["utterances"] == 2


def test_exact_copy_of_a_stationary_sound_is_reported(tmp_path):
    table_path = write_beep_table(tmp_path)
    (tmp_path / "clips/valid 0.wav").write_bytes((tmp_path / "clips/test 0.wav").read_bytes())
    assert run_check(table_path)["problems"][1:] == ["clips/valid 0.wav is the same as clips/test 0.wav"]
