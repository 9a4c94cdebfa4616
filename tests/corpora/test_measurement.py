"""The cache of measured recordings."""

import os
import shutil

import pytest
import soundfile

from tests.utils.audio import generate_white_noise
from voxrepro.corpora.measurement import measure_recordings
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.utils.progress import ignore_progress

SPLITS = {"train": [Utterance("a", "a.wav"), Utterance("b", "b.wav")], "test": [Utterance("c", "b.wav", end=0.1)]}


@pytest.fixture(name="decoded_ids")
def record_decoded_ids(tmp_path, monkeypatch):
    write_audio(tmp_path / "a.wav", generate_white_noise(0.2))
    soundfile.write(tmp_path / "b.wav", generate_white_noise(0.2), 8000)  # resampled audio also has a sketch
    decoded_ids = []
    measure_recording = Utterance.measure_recording

    def measure_and_record(utterance, *arguments):
        decoded_ids.append(utterance.id)
        return measure_recording(utterance, *arguments)

    monkeypatch.setattr(Utterance, "measure_recording", measure_and_record)
    return decoded_ids


def measure_splits(directory, progress=ignore_progress):
    return measure_recordings(SPLITS, directory, 30, progress, is_for_manifests=True)


def test_only_a_replaced_recording_is_decoded_again(tmp_path, decoded_ids):
    measure_splits(tmp_path)
    status = (tmp_path / "a.wav").stat()
    write_audio(tmp_path / "a.wav", generate_white_noise(0.2, seed=5))
    os.utime(tmp_path / "a.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    decoded_ids.clear()
    cached_result = measure_splits(tmp_path)
    assert decoded_ids == ["a"]
    shutil.rmtree(tmp_path / "cache")
    assert cached_result == measure_splits(tmp_path)


def test_interrupted_measurement_resumes(tmp_path, decoded_ids):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure_splits(tmp_path, progress=raise_interrupt)
    measure_splits(tmp_path)
    assert decoded_ids == ["a", "b", "c"]


@pytest.mark.usefixtures("decoded_ids")
def test_damaged_cache_changes_no_result(tmp_path):
    expected = measure_splits(tmp_path)
    (cache_path,) = (tmp_path / "cache/measurements").iterdir()
    cache_path.write_text("not a database")
    assert measure_splits(tmp_path) == expected
