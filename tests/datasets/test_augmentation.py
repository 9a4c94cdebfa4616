"""Waveform augmentation."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.augmenters import ALL_AUGMENTATIONS, load_sampler
from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.signal_processing import apply_reverb
from voxrepro.datasets.augmentation import AugmentConfig, DropChunksConfig, SpeedConfig


def test_speed_perturbation_changes_duration_and_pitch():
    actual = SpeedConfig(percent=[125]).augment_waveform(generate_sine_wave(400, 1), np.random.default_rng(0))
    np.testing.assert_allclose(actual[99:-99], generate_sine_wave(500, 0.8)[99:-99], atol=1e-3)


def test_speed_perturbation_never_exceeds_the_maximum_duration():
    actual = SpeedConfig(percent=[90]).augment_waveform(generate_sine_wave(400, 29), np.random.default_rng(0))
    assert len(actual) == 29 * 16000


@given(st.integers(0, 6000), st.integers(0, 99))
def test_dropped_chunks_cover_at_most_a_quarter_of_the_waveform(sample_count, seed):
    waveform = np.ones(sample_count, np.float32)
    augmented = DropChunksConfig(count=(1, 5)).augment_waveform(waveform, np.random.default_rng(seed))
    dropped_count = sample_count - augmented.sum()
    assert dropped_count <= sample_count / 4
    if sample_count >= 20:  # from which each of 5 chunks has at least one sample
        assert dropped_count > 0


@given(st.sampled_from([0, 1, 2, 80, 800, 20000]), st.sampled_from([0, 1]), st.integers(0, 99))
def test_augmentation_is_finite_on_empty_short_and_silent_waveforms(augmenter, sample_count, gain, seed):
    augmenter = replace(augmenter, config=AugmentConfig(**ALL_AUGMENTATIONS, at_once=(1, 5)))
    augmented = augmenter(gain * generate_white_noise(2)[:sample_count], np.random.default_rng(seed))
    assert augmented.dtype == np.float32
    assert np.isfinite(augmented).all()


@pytest.mark.parametrize("name", ALL_AUGMENTATIONS)
def test_each_augmentation_changes_the_output_and_not_the_input(augmenter, name):
    augmenter = replace(augmenter, config=AugmentConfig(**{name: ALL_AUGMENTATIONS[name]}))
    waveform = generate_white_noise(1)
    augmented = augmenter(waveform, np.random.default_rng(0))
    assert np.abs(augmented[:14000] - waveform[:14000]).max() > 0.01
    np.testing.assert_array_equal(waveform, generate_white_noise(1))


def test_recorded_impulse_responses_add_no_delay(shared_data):
    room_sampler = load_sampler(shared_data / "rir-noise" / "rir", "rooms")
    impulse = np.zeros(8000, np.float32)
    impulse[3000] = 1
    for seed in range(10):
        impulse_response = room_sampler.sample_clip(np.random.default_rng(seed))
        assert np.abs(apply_reverb(impulse, impulse_response)).argmax() == 3000


@pytest.mark.parametrize("sample_rate", [16000, 22050])
def test_sampled_clips_are_independent_of_the_cache_size(tmp_path, monkeypatch, sample_rate):
    for seed in range(3):
        soundfile.write(tmp_path / f"{seed}.wav", generate_white_noise(0.5 + seed, seed), sample_rate)

    def sample_clips(max_cached_seconds):
        monkeypatch.setattr("voxrepro.datasets.augmentation._MAX_CACHED_SECONDS", max_cached_seconds)
        sampler = load_sampler(tmp_path, "noise")
        rng = np.random.default_rng(0)
        return np.concatenate([sampler.sample_clip(rng, rng.uniform(0.1, 2)) for _ in range(30)])

    expected = sample_clips(0)
    np.testing.assert_array_equal(sample_clips(2), expected)
    np.testing.assert_array_equal(sample_clips(9), expected)
