"""Writing and reading manifests."""

import os
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
import torch

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import prepare_corpus, write_slurp_fixture
from voxrepro import UserError
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import ChangedRecordingError, Utterance, read_manifest, write_manifest
from voxrepro.data.semantics import Entity
from voxrepro.datasets.augmentation import AudioClipSampler
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import AudioDataset


def test_manifest_round_trips_and_is_independent_of_the_corpus_path(tmp_path):
    for name in ("first", "second"):
        utterances = prepare_corpus("slurp", write_slurp_fixture(tmp_path / name))["test"]
        write_manifest(tmp_path / f"{name}.parquet", utterances)
        assert read_manifest(tmp_path / f"{name}.parquet") == utterances
    assert (tmp_path / "first.parquet").read_bytes() == (tmp_path / "second.parquet").read_bytes()


def test_schema_metadata_has_the_released_version_key(tmp_path):
    write_manifest(tmp_path / "train.parquet", [Utterance("a")])
    assert pq.read_schema(tmp_path / "train.parquet").metadata == {b"voxrepro.manifest": b"1"}


def test_non_utf8_file_name_is_rejected_by_name(tmp_path):
    write_audio(tmp_path / os.fsdecode(b"caf\xe9.wav"), generate_white_noise(0.1))
    with pytest.raises(UserError, match=r"caf.*\.wav"):
        write_manifest(tmp_path / "train.parquet", prepare_corpus("noise", tmp_path)["train"])


def test_slot_offsets_and_sketch_round_trip(tmp_path):
    utterance = Utterance("a", entities=(Entity("people", "two", 19, 22), Entity("time", "two")), sketch=(1, -(2**40)))
    write_manifest(tmp_path / "train.parquet", [utterance])
    [actual] = read_manifest(tmp_path / "train.parquet")
    assert list(map(tuple, actual.entities)) == [("people", "two", 19, 22), ("time", "two", None, None)]
    assert actual.sketch == (1, -(2**40))


def test_manifest_without_the_sketch_column_is_read(tmp_path):
    path = tmp_path / "train.parquet"
    write_manifest(path, [Utterance("a", sketch=(1, 2))])
    pq.write_table(pq.read_table(path).drop_columns("sketch"), path)
    assert read_manifest(path) == [Utterance("a", sketch=None)]


def write_measured_utterance(directory, sample_rate=16000):
    soundfile.write(directory / "a.wav", generate_white_noise(1), sample_rate, "FLOAT")
    return Utterance("a", "a.wav").measure_recording(directory)[0]


@pytest.mark.parametrize("sample_rate", [16000, 8000])
@pytest.mark.parametrize(
    ("edit_samples", "cause"),
    [
        (lambda samples: samples[:8000], r"lasts [\d.]+ s, not [12].0 s"),
        (lambda samples: samples[:0], "contains no samples"),
        (lambda samples: samples * 0.999, "has other samples"),
        (lambda samples: np.where(np.arange(16000) == 5000, 0.5, samples), "has other samples"),
    ],
)
def test_changed_recording_is_rejected_until_it_is_restored(tmp_path, sample_rate, edit_samples, cause):
    utterance = write_measured_utterance(tmp_path, sample_rate)
    soundfile.write(tmp_path / "a.wav", edit_samples(generate_white_noise(1)), sample_rate, "FLOAT")
    with pytest.raises(ChangedRecordingError, match=rf"a\.wav differs from its manifest: it {cause}\. Restore it, or"):
        utterance.read_waveform(tmp_path)
    write_measured_utterance(tmp_path, sample_rate)
    assert len(utterance.read_waveform(tmp_path)) == utterance.seconds * 16000


def test_rounding_errors_are_accepted_only_where_machines_differ(tmp_path):
    noisy_samples = generate_white_noise(1) + generate_white_noise(1, seed=1) * 1e-6
    resampled_utterance = write_measured_utterance(tmp_path, 8000)
    soundfile.write(tmp_path / "a.wav", noisy_samples, 8000, "FLOAT")
    assert resampled_utterance.measure_recording(tmp_path)[0].checksum != resampled_utterance.checksum
    assert len(resampled_utterance.read_waveform(tmp_path)) == 32000
    assert len(replace(resampled_utterance, sketch=None).read_waveform(tmp_path)) == 32000
    exact_utterance = write_measured_utterance(tmp_path, 16000)
    soundfile.write(tmp_path / "a.wav", noisy_samples, 16000, "FLOAT")
    for utterance in (exact_utterance, replace(exact_utterance, sketch=None)):
        with pytest.raises(ChangedRecordingError):
            utterance.read_waveform(tmp_path)


def test_missing_recording_is_distinguished_from_a_changed_one(tmp_path):
    utterance = write_measured_utterance(tmp_path)
    with pytest.raises(UserError, match=r"a\.wav is missing.*voxrepro locate") as error:
        utterance.read_waveform(tmp_path / "elsewhere")
    assert not isinstance(error.value, ChangedRecordingError)


def test_changed_noise_clip_stops_the_sampler(tmp_path):
    sampler = AudioClipSampler([write_measured_utterance(tmp_path)], tmp_path)
    assert len(sampler.sample_clip(np.random.default_rng(0), 0.25)) == 4000
    write_audio(tmp_path / "a.wav", generate_white_noise(1, seed=1))
    with pytest.raises(ChangedRecordingError):
        sampler.sample_clip(np.random.default_rng(0), 0.25)


def test_changed_recording_stops_the_loader(tmp_path):
    loader = BatchLoader(AudioDataset([write_measured_utterance(tmp_path)], tmp_path), torch.device("cpu"), 0)
    write_audio(tmp_path / "a.wav", generate_white_noise(1, seed=1))
    with pytest.raises(ChangedRecordingError, match=r"a\.wav differs"):
        list(loader.load_clean_batches([[0]]))
