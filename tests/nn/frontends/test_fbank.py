import pytest
import torch

from tests.nn.comparison import assert_tensors_close
from tests.nn.speechbrain_reference import WAVEFORM, Fbank
from tests.utils.audio import generate_white_noise, pad_waveforms
from voxrepro.data.audio import resample_waveform
from voxrepro.nn.frontends.fbank import FbankConfig


@pytest.mark.parametrize("mel_count", [40, 80])
def test_fbank_matches_speechbrain(mel_count):
    actual = FbankConfig(mels=mel_count).build_module()(pad_waveforms(WAVEFORM)).data
    assert_tensors_close(actual, Fbank(n_mels=mel_count)(torch.from_numpy(WAVEFORM)[None]))


def test_8_khz_fbank_matches_speechbrain_within_the_resampler_passband():
    waveform = generate_white_noise(0.5)
    actual = FbankConfig(rate=8000).build_module()(pad_waveforms(resample_waveform(waveform, 8000))).data
    expected = Fbank(sample_rate=8000)(torch.from_numpy(waveform)[None])
    assert (actual - expected)[:, 2:-2, :38].abs().mean() < 0.05  # in dB
