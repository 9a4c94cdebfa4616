"""The Fluent Speech Commands loader."""

import pytest

from tests.utils.corpus_fixtures import prepare_corpus, write_fsc_fixture
from voxrepro import UserError
from voxrepro.corpora.fingerprint import compute_fingerprint
from voxrepro.corpora.fsc import read_splits


@pytest.mark.parametrize("subdirectory", [".", "fluent_speech_commands_dataset", "fluent_speech_commands_dataset/data"])
def test_corpus_path_can_be_any_level_of_the_release(tmp_path, subdirectory):
    write_fsc_fixture(tmp_path / "fluent_speech_commands_dataset")
    first, second = prepare_corpus("fsc", tmp_path / subdirectory)["test"]
    assert first.id == "wavs/speakers/s2/0.wav"
    assert first.speaker == "s2"
    assert first.text == "Lights on, please"
    assert first.seconds == 0.3
    assert second.intent == "decrease_heat_kitchen"
    assert second.entities == (("action", "decrease"), ("object", "heat"), ("location", "kitchen"))


def test_each_test_listing_is_a_subset(tmp_path):
    write_fsc_fixture(tmp_path, ["train", "valid", "speaker_test", "utterance_test"], "data/unseen_splits")
    for listing_path in (tmp_path / "data/unseen_splits").iterdir():  # the real files have a second index column
        header, *lines = listing_path.read_text().splitlines()
        listing_path.write_text("\n".join([",Unnamed: 0" + header, *("7," + line for line in lines)]))
    utterances = prepare_corpus("fsc", tmp_path / "data/unseen_splits")["test"]
    assert [utterance.speaker for utterance in utterances] == ["s2", "s2", "s3", "s3"]
    assert [utterance.subsets for utterance in utterances] == [("speaker",)] * 2 + [("utterance",)] * 2


def test_utterance_may_repeat_across_test_listings_but_not_within_one(tmp_path):
    listing_path = write_fsc_fixture(tmp_path, ["train", "valid", "a_test"]) / "data/a_test_data.csv"
    text = listing_path.read_text()
    listing_path.with_name("b_test_data.csv").write_text(text)
    assert [utterance.subsets for utterance in prepare_corpus("fsc", tmp_path)["test"]] == [("a", "b")] * 2
    listing_path.write_text(text + text.splitlines()[1])
    with pytest.raises(UserError, match="more than once"):
        prepare_corpus("fsc", tmp_path)


def test_replaced_validation_recording_changes_the_fingerprint(tmp_path):
    fingerprint = compute_fingerprint("fsc", write_fsc_fixture(tmp_path))
    (tmp_path / "wavs/speakers/s1/0.wav").write_text("other")
    assert compute_fingerprint("fsc", tmp_path) != fingerprint


def test_empty_cell_is_rejected_with_its_row_and_column(tmp_path):
    listing_path = write_fsc_fixture(tmp_path) / "data/valid_data.csv"
    listing_path.write_text(listing_path.read_text().replace("heat", ""))
    with pytest.raises(UserError, match=r"valid_data\.csv, row 3: the column 'object' is empty"):
        read_splits(tmp_path)


def test_missing_test_listing_is_named(tmp_path):
    write_fsc_fixture(tmp_path, ["train", "valid"])
    with pytest.raises(UserError, match=r"contains no test_data\.csv"):
        read_splits(tmp_path)
