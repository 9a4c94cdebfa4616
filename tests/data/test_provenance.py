"""The record of a model's training data, and the check of a test split against it."""

import pytest

from tests.utils.speech_signals import COPY_FUNCTIONS, generate_syllables
from voxrepro import UserError
from voxrepro.config.model_files import FINGERPRINTS_FILE
from voxrepro.config.recipe import DataConfig
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.data.audio import write_audio
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance, write_manifest
from voxrepro.data.prepared_corpus import FACTS_FILE, PreparedCorpus, RecipeData
from voxrepro.data.provenance import (
    check_parent_leakage,
    check_test_set_leakage,
    load_record,
    record_training_data,
)
from voxrepro.data.versioned_json import write_versioned_json


def create_data(directory, input_type, **inputs_by_split):
    """Return a recipe's data. An input is a sentence, a waveform, or the seed of one; ids are like test0."""
    splits = {}
    for split, inputs in inputs_by_split.items():
        splits[split] = []
        for index, value in enumerate(inputs):
            name = f"{split}{index}"
            if input_type == "text":
                splits[split].append(Utterance(name, text=value, intent="go"))
            else:
                write_audio(directory / f"{name}.wav", generate_syllables(value) if isinstance(value, int) else value)
                splits[split].append(Utterance(name, f"{name}.wav", intent="go"))
    corpus = PreparedCorpus(directory.name, directory, directory)
    for split, utterances in prepare_splits(splits, directory, 30, input_type).items():
        write_manifest(corpus.get_manifest_path(split), utterances)
    write_versioned_json(directory / FACTS_FILE, CorpusFacts())
    return RecipeData(DataConfig(input=input_type, target="semantics"), corpus)


def test_recordings_of_a_parent_and_a_grandparent_are_found_without_their_audio(tmp_path):
    record_training_data(tmp_path / "first", create_data(tmp_path / "a", "audio", train=[0], valid=[1], test=[2]))
    parent_data = create_data(tmp_path / "b", "audio", train=[3, 4, 5, 6], valid=[7], test=[8])
    record_training_data(tmp_path / "second", parent_data, tmp_path / "first" / FINGERPRINTS_FILE)
    for path in tmp_path.glob("[ab]/*.wav"):
        path.unlink()
    copies = [copy_waveform(generate_syllables(seed)) for seed, copy_waveform in enumerate(COPY_FUNCTIONS.values(), 3)]
    new_inputs = [2, 8, generate_syllables(3, pitch=135)]
    record = load_record(tmp_path / "second")

    data = create_data(tmp_path / "c", "audio", train=[10], valid=[11], test=[0, 1, *copies, *new_inputs])
    with pytest.raises(UserError, match=r"(?s)7 of the 10 test utterances .* set their split to train") as error:
        check_parent_leakage(record, data, "models/second")
    assert str(error.value).split()[-7:] == [f"test{index}" for index in range(7)]
    with pytest.raises(UserError, match=r"2 of the 10 .* Remove their rows"):
        check_test_set_leakage(tmp_path / "first", data)
    check_parent_leakage(record, create_data(tmp_path / "d", "audio", train=[0], valid=[1], test=new_inputs), "second")


def test_sentences_count_as_leaked_unless_the_corpus_itself_trains_on_them(tmp_path, caplog):
    parent_data = create_data(tmp_path / "a", "text", train=["stop", "secret plan"], valid=["go on"], test=["hello"])
    record_training_data(tmp_path / "model", parent_data)
    assert b"secret" not in (tmp_path / "model" / FINGERPRINTS_FILE).read_bytes()
    record = load_record(tmp_path / "model")
    sentences = ["stop", "hello", "Secret plan!", *(f"call {index}" for index in range(17))]
    check_parent_leakage(
        record, create_data(tmp_path / "b", "text", train=["stop"], valid=["x"], test=sentences), "old"
    )
    assert "1 of the 20 test utterances" in caplog.text
    data = create_data(tmp_path / "c", "text", train=["stop"], valid=["x"], test=[*sentences, "go on"])
    with pytest.raises(UserError, match=r"(?s)2 of the 21 .*'Secret plan!'.*'go on'"):
        check_parent_leakage(record, data, "old")


def test_record_is_independent_of_the_test_split_and_of_row_order(tmp_path):
    record_training_data(tmp_path / "a", create_data(tmp_path / "a", "text", train="xy", valid="z", test="p"))
    record_training_data(tmp_path / "b", create_data(tmp_path / "b", "text", train="yx", valid="z", test="qr"))
    assert (tmp_path / "a" / FINGERPRINTS_FILE).read_bytes() == (tmp_path / "b" / FINGERPRINTS_FILE).read_bytes()


def test_model_without_a_record_is_checked_by_its_manifests_or_reported_as_unchecked(tmp_path, caplog):
    parent_data = create_data(tmp_path / "a", "audio", train=[0], valid=[1], test=[2])
    data = create_data(tmp_path / "b", "audio", train=[3], valid=[4], test=[0])
    (tmp_path / "a/train0.wav").unlink()
    with pytest.raises(UserError, match="1 of the 1 test utterances"):
        check_parent_leakage(load_record(tmp_path / "model", parent_data), data, "old")
    parent_data.corpus.get_manifest_path("train").unlink()
    check_parent_leakage(load_record(tmp_path / "model", parent_data), data, "old")
    assert "could not be checked for leakage" in caplog.text


def test_damaged_record_is_rejected(tmp_path):
    (tmp_path / FINGERPRINTS_FILE).write_text("not Parquet")
    with pytest.raises(UserError, match="is missing or damaged"):
        load_record(tmp_path)
