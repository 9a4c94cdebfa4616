"""Validation and filtering of utterances before they are written to manifests."""

import shutil

import pytest

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import prepare_corpus, write_beep_table
from voxrepro import UserError
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance


def test_training_duplicate_of_a_test_recording_is_dropped(tmp_path, caplog):
    table_path = write_beep_table(tmp_path)
    shutil.copy(tmp_path / "clips/test 0.wav", tmp_path / "clips/train 0.wav")
    assert len(prepare_corpus("table", table_path)["train"]) == 23
    assert "train 0.wav is the same as clips/test 0.wav" in caplog.text


def test_unusable_utterances_are_kept_in_test_and_dropped_from_training_up_to_one_percent(tmp_path, caplog):
    table_path = write_beep_table(tmp_path, [("train", 100), ("valid", 3), ("test", 100)])
    (tmp_path / "clips/train 7.wav").unlink()
    (tmp_path / "clips/test 1.wav").write_text("not audio")
    splits = prepare_corpus("table", table_path)
    assert len(splits["train"]) == 99
    assert [index for index, utterance in enumerate(splits["test"]) if utterance.problem] == [1]
    assert "1 are skipped, and 1 count as test errors" in caplog.text

    (tmp_path / "clips/test 2.wav").unlink()
    with pytest.raises(UserError, match=r"(?s)2 of the 100 for testing, of which at most 1%.*test 2\.wav"):
        prepare_corpus("table", table_path)

    write_audio(tmp_path / "clips/train 8.wav", generate_white_noise(0))
    with pytest.raises(UserError, match=r"(?s)at most 1%.*train 7\.wav.*train 8\.wav.*test 1\.wav"):
        prepare_corpus("table", table_path)


def test_recording_in_two_splits_is_rejected(tmp_path):
    table_path = write_beep_table(tmp_path)
    table_path.write_text(table_path.read_text() + "./clips/train 0.wav,test,stop,\n")
    with pytest.raises(UserError, match=r"train 0\.wav is listed more than once\. Row 2"):
        prepare_corpus("table", table_path)


def test_empty_split_is_rejected(tmp_path):
    table_path = write_beep_table(tmp_path, [("test", 3)])
    with pytest.raises(UserError, match="no train or valid utterances"):
        prepare_corpus("table", table_path)


def test_only_true_repeats_are_dropped_from_text_and_with_a_warning(tmp_path, caplog):
    texts = ["🎉", "😢", "go to 2.5", "go to 25", "f#", "f", "lights off", "Lights off!"]
    splits = {
        split: [Utterance(f"{split}{index}", text=text, intent="say") for index, text in enumerate(texts)]
        for split in ("train", "valid", "test")
    }
    splits = prepare_splits(splits, tmp_path, 30, "text")
    assert [utterance.text for utterance in splits["train"]] == [*texts[:6], "Lights off!"]
    assert len(splits["test"]) == 8
    assert "1 training row(s) are skipped, since they repeat" in caplog.text
