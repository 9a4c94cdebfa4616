"""The SLURP loader, with audio input and with text input."""

import json
import shutil

import pytest

from tests.utils.corpus_fixtures import prepare_corpus, write_slurp_fixture
from voxrepro import UserError
from voxrepro.config.recipe import DataConfig
from voxrepro.corpora.slurp import FORMAT, read_splits
from voxrepro.data.selection import select_utterances


def set_sentences(directory, **sentences_by_listing):
    for listing_name, sentence in sentences_by_listing.items():
        listing_path = directory / f"{listing_name}.jsonl"
        listing_path.write_text(json.dumps(json.loads(listing_path.read_text()) | {"sentence": sentence}))


def select_training_texts(splits, drop_held_out_sentences):
    config = DataConfig(input="audio", target="semantics", drop_held_out_sentences=drop_held_out_sentences)
    return {utterance.text for utterance in select_utterances(splits["train"], config, FORMAT.facts, "slurp")}


@pytest.mark.parametrize("subdirectories", [(".", "."), ("dataset/slurp", "audio")])
def test_labels_follow_the_official_scorer(tmp_path, subdirectories):
    splits = prepare_corpus("slurp", write_slurp_fixture(tmp_path, *subdirectories))
    assert {split: len(utterances) for split, utterances in splits.items()} == {"train": 4, "valid": 2, "test": 2}
    utterance = splits["test"][1]
    assert utterance.id == "audio-3-headset.flac"
    assert utterance.seconds == 0.5
    assert utterance.semantics == ("iot_hue_lightdim", (("device_type", "ann 's lamp"),))


def test_missing_synthetic_part_is_skipped_with_a_warning(tmp_path, caplog):
    shutil.rmtree(write_slurp_fixture(tmp_path) / "slurp_synth")
    assert len(read_splits(tmp_path)["train"]) == 2
    assert "only the real part" in caplog.text


def test_recording_listed_under_two_sentences_is_dropped_from_training(tmp_path):
    listing_path = write_slurp_fixture(tmp_path) / "train.jsonl"
    line = listing_path.read_text()
    listing_path.write_text(line + line.replace("audio-0.flac", "audio-3.flac"))
    splits = prepare_corpus("slurp", tmp_path)
    assert [utterance.id for utterance in splits["train"]] == ["audio-0.flac", "audio-1.flac", "audio-1-headset.flac"]
    assert len(splits["test"]) == 2


def test_release_has_the_published_recording_counts(tmp_path, shared_data):
    for name in ("train", "devel", "test"):
        (tmp_path / f"{name}.jsonl").symlink_to(shared_data / "slurp" / f"{name}.jsonl")
    (tmp_path / "slurp_real").mkdir()
    splits = read_splits(tmp_path)
    assert len(splits["valid"]) == 8690
    assert len(splits["test"]) == 13078


def test_release_has_the_published_sentence_counts(shared_data):
    splits = prepare_corpus("slurp", shared_data / "slurp", "text")
    assert len(splits["valid"]) == 2033
    assert len(splits["test"]) == 2974


def test_missing_listing_is_named(tmp_path):
    with pytest.raises(UserError, match=r"contains no train\.jsonl.*--corpus download"):
        read_splits(tmp_path)


def test_invalid_test_record_is_rejected_with_its_line_number(tmp_path):
    listing_path = write_slurp_fixture(tmp_path) / "test.jsonl"
    line = listing_path.read_text()
    listing_path.write_text(line + line.replace("[1, 2, 3]", "[9]"))
    with pytest.raises(UserError, match=r"test\.jsonl, line 2: .*past the last token"):
        read_splits(tmp_path)


@pytest.mark.parametrize(("input_type", "skipped_count"), [("audio", 2), ("text", 1)])
@pytest.mark.parametrize(("valid_text", "invalid_text"), [('"tokens"', '"words"'), ("[1, 2, 3]", "[9]")])
def test_invalid_training_records_are_skipped_up_to_one_percent(
    tmp_path, caplog, input_type, skipped_count, valid_text, invalid_text
):
    listing_path = write_slurp_fixture(tmp_path) / "train.jsonl"
    template = listing_path.read_text()
    lines = []
    for index in range(10, 110):
        lines.append(template.replace("audio-0", f"audio-{index}").replace(": 0,", f": {index},"))
        for suffix in (".flac", "-headset.flac"):
            (tmp_path / f"slurp_real/audio-{index}{suffix}").symlink_to(f"audio-0{suffix}")

    def prepare_with_invalid_lines(line_count):
        invalid_lines = [line.replace(valid_text, invalid_text) for line in lines[:line_count]]
        listing_path.write_text("".join(invalid_lines + lines[line_count:]))
        return prepare_corpus("slurp", tmp_path, input_type)

    assert {utterance.intent for utterance in prepare_with_invalid_lines(1)["train"]} == {"iot_hue_lightdim"}
    assert f"{skipped_count} are skipped" in caplog.text
    assert "train.jsonl, line 1: " in caplog.text
    with pytest.raises(UserError, match=r"(?s)at most 1% may be skipped.*train\.jsonl, line 2: "):
        prepare_with_invalid_lines(2)


def test_truncated_listing_is_rejected(tmp_path):
    listing_path = write_slurp_fixture(tmp_path) / "train.jsonl"
    line = listing_path.read_text()
    listing_path.write_text(line + line[:50])
    with pytest.raises(UserError, match=r"train\.jsonl, line 2: Invalid JSON"):
        read_splits(tmp_path)


def test_text_input_needs_no_audio_and_deduplicates_training_sentences(tmp_path):
    for audio_directory in write_slurp_fixture(tmp_path).glob("slurp_*"):
        shutil.rmtree(audio_directory)
    splits = prepare_corpus("slurp", tmp_path, "text")
    assert len(splits["train"]) == 1
    assert [utterance.id for utterance in splits["test"]] == ["3"]
    set_sentences(tmp_path, train_synthetic="now dim Ann's lamp")
    assert len(prepare_corpus("slurp", tmp_path, "text")["train"]) == 2
    (tmp_path / "train_synthetic.jsonl").unlink()
    assert len(prepare_corpus("slurp", tmp_path, "text")["train"]) == 1


def test_test_sentence_in_the_synthetic_part_can_be_dropped(tmp_path):
    set_sentences(write_slurp_fixture(tmp_path), train="one", train_synthetic="Dim  Ann's lamp!", devel="two")
    splits = prepare_corpus("slurp", tmp_path)
    assert [utterance.subsets for utterance in splits["test"]] == [("far_field",), ("headset",)]
    assert select_training_texts(splits, drop_held_out_sentences=False) == {"one", "Dim  Ann's lamp!"}
    assert select_training_texts(splits, drop_held_out_sentences=True) == {"one"}


def test_test_sentence_absent_from_training_is_in_the_unseen_subset(tmp_path):
    set_sentences(write_slurp_fixture(tmp_path), train="two", train_synthetic="two", devel="two", test="three")
    splits = prepare_corpus("slurp", tmp_path)
    assert [utterance.subsets for utterance in splits["test"]] == [("far_field", "unseen"), ("headset", "unseen")]


def test_dropping_every_training_sentence_is_an_error(tmp_path):
    set_sentences(write_slurp_fixture(tmp_path), train="two", train_synthetic="two", devel="two", test="three")
    splits = prepare_corpus("slurp", tmp_path)
    with pytest.raises(UserError, match="Every training sentence of slurp is also"):
        select_training_texts(splits, drop_held_out_sentences=True)
