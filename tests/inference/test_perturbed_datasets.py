"""The test sets in noise."""

import pytest
import torch

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.data.signal_processing import compute_rms
from voxrepro.datasets.augmentation import AudioClipSampler
from voxrepro.datasets.utterances import CLEAN_VIEW, AudioDataset
from voxrepro.inference.perturbed_datasets import NoisyDataset


def test_clip_gets_same_noise_segment_at_each_snr(tmp_path):
    write_audio(tmp_path / "speech.wav", generate_sine_wave(440, 1))
    write_audio(tmp_path / "noise.wav", generate_white_noise(9))
    clean_dataset = AudioDataset([Utterance("speech", "speech.wav")], tmp_path)
    noise_sampler = AudioClipSampler([Utterance("noise", "noise.wav", seconds=9)], tmp_path)
    speech = clean_dataset.load_view(0, CLEAN_VIEW)

    noise_at_0db = NoisyDataset(clean_dataset, noise_sampler, 0).load_view(0, CLEAN_VIEW) - speech
    noise_at_20db = NoisyDataset(clean_dataset, noise_sampler, 20).load_view(0, CLEAN_VIEW) - speech
    torch.testing.assert_close(noise_at_0db, 10 * noise_at_20db)
    sine_rms = 0.3 / 2**0.5
    assert compute_rms(noise_at_0db.numpy()) == pytest.approx(sine_rms, rel=1e-3)
