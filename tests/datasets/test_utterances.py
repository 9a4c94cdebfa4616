"""The views of an audio dataset."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from tests.utils.audio import generate_white_noise
from voxrepro.data.audio import read_audio, write_audio
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.manifest import Utterance
from voxrepro.datasets.augmentation import AugmentConfig, WaveformAugmenter
from voxrepro.datasets.utterances import CLEAN_VIEW, AudioDataset


def test_views_are_distinct_and_the_clean_view_is_the_recording(tmp_path, augmenter):
    write_audio(tmp_path / "a.wav", generate_white_noise(1))
    dataset = AudioDataset([Utterance("a", "a.wav")], tmp_path, augmenter)
    assert len({float(dataset.load_view(0, view).sum()) for view in range(4)}) == 4
    np.testing.assert_array_equal(dataset.load_view(0, CLEAN_VIEW), read_audio(tmp_path / "a.wav"))


@pytest.mark.parametrize("sample_count", [1, 801, 47_999, 430_000, 480_000])
def test_max_length_is_a_tight_bound_on_every_view(tmp_path, sample_count):
    write_audio(tmp_path / "a.wav", generate_white_noise(30)[:sample_count])
    augmenter = WaveformAugmenter(AugmentConfig(speed={"percent": [90, 110]}), None, None)
    dataset = AudioDataset([Utterance("a", "a.wav", seconds=sample_count / 16000)], tmp_path, augmenter)
    [bound] = dataset.get_max_lengths()
    max_length = max(len(dataset.load_view(0, view)) for view in range(8))
    assert bound - 20 <= max_length <= bound
    assert bound <= 480_000


def test_conditioned_views_ignore_gain_and_offset_and_stay_within_the_bound(tmp_path, augmenter):
    waveform = np.hanning(16000).astype(np.float32) * generate_white_noise(1)
    soundfile.write(tmp_path / "a.wav", waveform, 16000, "FLOAT")
    soundfile.write(tmp_path / "b.wav", 0.1 * waveform + 0.2, 16000, "FLOAT")
    original, shifted = (
        AudioDataset([Utterance(name, name)], tmp_path, augmenter, conditioner=WaveformConditioner())
        for name in ("a.wav", "b.wav")
    )
    [bound] = replace(original, utterances=[Utterance("a", seconds=1)]).get_max_lengths()
    for view in range(4):
        np.testing.assert_allclose(shifted.load_view(0, view), original.load_view(0, view), atol=1e-4)
        assert len(original.load_view(0, view)) <= bound


def test_views_that_share_a_recording_equal_those_loaded_alone(tmp_path, augmenter):
    for seed in range(2):
        write_audio(tmp_path / f"{seed}.wav", generate_white_noise(0.5, seed))
    dataset = AudioDataset([Utterance("0", "0.wav"), Utterance("1", "1.wav")], tmp_path, augmenter)
    view_indices = [(1, 2), (0, CLEAN_VIEW), (1, CLEAN_VIEW), (0, 1)]
    for actual, view_index in zip(dataset.load_views(view_indices), view_indices, strict=True):
        np.testing.assert_array_equal(actual, dataset.load_view(*view_index))
