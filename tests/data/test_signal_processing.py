"""Additive noise, reverberation and notch filters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.signal_processing import add_noise, apply_reverb, remove_bands


def test_noise_is_added_at_the_requested_snr():
    waveform = generate_sine_wave(440, 1)
    noise = add_noise(waveform, generate_white_noise(0.3), snr_db=7) - waveform
    assert 10 * np.log10(np.mean(waveform**2) / np.mean(noise**2)) == pytest.approx(7, abs=0.01)


def test_reverb_is_a_linear_convolution_aligned_on_the_direct_path():
    waveform = generate_white_noise(0.2)
    waveform[:1000] = 0
    impulse_response = 0.1 * generate_white_noise(0.3, 1)
    impulse_response[:400] = 0
    impulse_response[400] = 1
    expected = np.convolve(waveform, impulse_response)[400 : 400 + len(waveform)]
    actual = apply_reverb(waveform, impulse_response)
    np.testing.assert_allclose(actual, expected * np.linalg.norm(waveform) / np.linalg.norm(expected), atol=1e-5)
    assert np.abs(actual[:1000]).max() < 1e-6


def test_notch_filter_removes_its_band_without_delay():
    filtered = remove_bands(generate_sine_wave(1000, 1) + generate_sine_wave(3000, 1), [(2800, 3200)])
    np.testing.assert_allclose(filtered[300:-300], generate_sine_wave(1000, 1)[300:-300], atol=5e-3)


@given(st.integers(1, 6000), st.sampled_from([1, 257, 511, 512]), st.integers(0, 511))
def test_reverb_with_a_short_impulse_response_matches_direct_convolution(sample_count, tap_count, delay):
    waveform = generate_white_noise(1)[:sample_count]
    impulse_response = 0.1 * generate_white_noise(1, 1)[:tap_count]
    impulse_response[delay := delay % tap_count] = 1
    expected = np.convolve(waveform, impulse_response)[delay : delay + sample_count]
    actual = apply_reverb(waveform, impulse_response)
    np.testing.assert_allclose(actual, expected * np.linalg.norm(waveform) / np.linalg.norm(expected), atol=1e-5)
