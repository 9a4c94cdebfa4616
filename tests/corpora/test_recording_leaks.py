"""Recordings that are in more than one split."""

import csv

import numpy as np
import pytest

from tests.utils.audio import generate_white_noise
from tests.utils.speech_signals import COPY_FUNCTIONS, generate_syllables
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.data.audio import read_audio, write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.synthetic.espeak import Synthesizer, list_voices


def prepare_ids(directory, splits, **options):
    """Return the ids that each split keeps."""
    prepared_splits = prepare_splits(splits, directory, 60, **options)
    return {split: [utterance.id for utterance in utterances] for split, utterances in prepared_splits.items()}


def write_splits(directory, **waveforms_by_split):
    """Write each split's waveforms, which are given by id, and return the utterances."""
    splits = {}
    for split, waveforms in waveforms_by_split.items():
        splits[split] = [Utterance(name, f"{name}.wav", intent="go") for name in waveforms]
        for name, waveform in waveforms.items():
            write_audio(directory / f"{name}.wav", waveform)
    return splits


@pytest.mark.parametrize("copy_name", COPY_FUNCTIONS)
def test_copies_leave_training_and_validation_and_never_the_test_split(tmp_path, caplog, copy_name):
    copy_waveform = COPY_FUNCTIONS[copy_name]
    a, b, c, d = map(generate_syllables, range(4))
    splits = write_splits(
        tmp_path,
        train={"a2": copy_waveform(a), "c2": copy_waveform(c), "d": d, "other_take": generate_syllables(0, pitch=135)},
        valid={"b2": copy_waveform(b), "c": c},
        test={"a": a, "b": b, "a3": copy_waveform(a)[1:]},
    )
    assert prepare_ids(tmp_path, splits) == {"train": ["d", "other_take"], "valid": ["c"], "test": ["a", "b", "a3"]}
    assert "c2 is a copy of c" in caplog.text
    assert "b2 is a copy of b" in caplog.text


def test_benchmark_loses_only_training_recordings_with_equal_samples(tmp_path):
    waveform = generate_syllables(0)
    splits = write_splits(
        tmp_path, train={"a": waveform, "b": waveform / 2}, valid={"c": waveform}, test={"d": waveform}
    )
    assert prepare_ids(tmp_path, splits, is_benchmark=True) == {"train": ["b"], "valid": ["c"], "test": ["d"]}


def test_silence_and_room_tone_are_not_leaks(tmp_path):
    waveforms = {
        split: {f"{split}_zeros": np.zeros(8000, np.float32), f"{split}_hiss": 0.01 * generate_white_noise(0.5, seed)}
        for seed, split in enumerate(["train", "valid", "test"])
    }
    assert prepare_ids(tmp_path, write_splits(tmp_path, **waveforms)) == {
        split: list(names) for split, names in waveforms.items()
    }


def test_synthetic_voices_and_sentences_that_differ_in_one_word_are_not_leaks(tmp_path):
    synthesizer = Synthesizer()

    def synthesize_split(voices, pitch, texts):
        return {
            f"{voice} {pitch} {text}": synthesizer.synthesize_speech(text, voice, 170, pitch).waveform
            for voice in voices
            for text in texts
        }

    voices = list_voices("train")[:4]
    texts = ["stop", "set an alarm for nine in the morning please"]
    splits = write_splits(
        tmp_path,
        train=synthesize_split(voices, 50, texts),
        valid=synthesize_split(list_voices("valid"), 50, texts) | synthesize_split(voices, 60, texts),
        test=synthesize_split(voices, 50, ["set an alarm for five in the morning please"]),
    )
    assert [len(ids) for ids in prepare_ids(tmp_path, splits).values()] == [8, 16, 4]


def test_segments_that_share_samples_of_a_file_are_leaks(tmp_path, caplog):
    write_audio(tmp_path / "calls/a.wav", np.stack([generate_white_noise(10, seed) for seed in (1, 2)], axis=1))

    def create_segment(name, start, end, channel=0, audio="calls/a.wav"):
        return Utterance(name, audio, start, end, channel, text="hello")

    splits = {
        "train": [
            create_segment("before", 0, 2.04),
            create_segment("head", 1, 2.5),
            create_segment("inside", 4, 4.5, audio="calls/../calls/a.wav"),
            create_segment("other_channel", 2, 5, channel=1),
            create_segment("both_channels", 2, 3, channel=None),
            create_segment("after", 6, 7),
            create_segment("to_the_end", 7, None),
        ],
        "valid": [create_segment("tail", 5.5, 6), create_segment("last", 9, 10)],
        "test": [create_segment("long", 2, 6), create_segment("nested", 2.5, 3)],
    }
    assert prepare_ids(tmp_path, splits) == {
        "train": ["before", "other_channel", "after"],
        "valid": ["last"],
        "test": ["long", "nested"],
    }
    assert "inside overlaps long" in caplog.text


def test_real_takes_of_one_sentence_are_not_leaks_and_copies_are(tmp_path, shared_data):
    """The shortest of AN4's utterances, ordered so that the takes of a command alternate between the splits."""
    directory = shared_data / "an4"
    with (directory / "utterances.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (len(row["text"]), row["text"], row["speaker"]))[:150]
    utterances = [Utterance(row["audio"], str(directory / row["audio"]), intent="go") for row in rows]
    copies = {
        name: copy_waveform(read_audio(directory / row["audio"]))
        for (name, copy_waveform), row in zip(COPY_FUNCTIONS.items(), rows[2::30], strict=True)
    }
    training_utterances = utterances[::3] + write_splits(tmp_path, train=copies)["train"]
    ids = prepare_ids(tmp_path, {"train": training_utterances, "valid": utterances[1::3], "test": utterances[2::3]})
    assert list(ids.values()) == [[row["audio"] for row in rows[start::3]] for start in range(3)]
