"""Waveform conditioning."""

import numpy as np
import pytest

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.signal_processing import add_noise, compute_rms

CONDITIONER = WaveformConditioner()
MARGIN = 1600  # samples


def generate_syllables(count, seed=0):
    """Return `count` bursts of a tone in noise, each of 0.2 s, with an RMS of about 0.1."""
    envelope = np.tile(0.03 + np.hanning(3200), count).astype(np.float32)
    return envelope * (0.7 * generate_sine_wave(310, 0.2 * count) + 0.3 * generate_white_noise(0.2 * count, seed))


def pad_with_noise(waveform, noise_rms):
    noise = 10 * noise_rms * generate_white_noise(10.0003, 7)
    return np.concatenate([noise, waveform, noise[:70001]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "perturb",
    [
        lambda waveform: waveform * 0.001,
        lambda waveform: waveform * 5,
        lambda waveform: waveform + 0.3,
        lambda waveform: pad_with_noise(waveform, 0),
        lambda waveform: pad_with_noise(0.1 * waveform - 0.2, 0),
        lambda waveform: pad_with_noise(waveform, 0.001),
    ],
    ids=["quiet", "loud", "offset", "digital_silence", "offset_in_digital_silence", "hiss"],
)
def test_output_is_invariant(seed, perturb):
    waveform = np.pad(generate_syllables(5, seed), 1000) + 1e-3 * generate_white_noise(1.125, 9)
    expected = CONDITIONER.transform_waveform(waveform)
    np.testing.assert_allclose(CONDITIONER.transform_waveform(perturb(waveform)), expected, atol=1e-4)


def test_active_speech_gets_the_level_whatever_its_share_of_the_recording():
    speech = generate_syllables(4)
    output = CONDITIONER.transform_waveform(pad_with_noise(speech, 0.003))
    assert len(output) - 2 * MARGIN == pytest.approx(len(speech), abs=1600)
    assert 20 * np.log10(compute_rms(output[MARGIN:-MARGIN])) == pytest.approx(-26, abs=2)


def test_speech_30_db_below_the_rest_is_kept_and_a_long_pause_is_shortened():
    soft = 0.03 * generate_syllables(2)
    speech = np.concatenate([soft, np.zeros(5 * 16000, np.float32), generate_syllables(3), soft])
    waveform = pad_with_noise(speech, 0.0001)
    assert CONDITIONER.find_speech_span(waveform) == pytest.approx((160005, 160005 + len(speech)), abs=800)
    assert len(CONDITIONER.transform_waveform(waveform)) / 16000 == pytest.approx(0.2 + 1.4 + 0.5, abs=0.15)


def test_weak_speech_under_noise_at_6_db_is_kept():
    speech = np.concatenate([0.1 * generate_syllables(1), generate_syllables(6), 0.1 * generate_syllables(1)])
    start, end = CONDITIONER.find_speech_span(add_noise(np.pad(speech, 16000), generate_white_noise(3.6, 5), 6))
    assert 8000 < start <= 16000
    assert 16000 + len(speech) <= end < 24000 + len(speech)


@pytest.mark.parametrize(
    ("waveform", "is_silent"),
    [
        (np.zeros(0, np.float32), True),
        (np.full(16000, 0.3, np.float32), True),
        (generate_white_noise(0.25), True),
        (np.pad(1e-4 * generate_white_noise(5), 16000), True),
        (generate_sine_wave(200, 1), False),
        (1e-4 * generate_syllables(1), False),
    ],
    ids=["empty", "constant", "short_hiss", "faint_hiss", "tone", "faint_syllable"],
)
def test_only_silence_and_steady_noise_stay_silent(waveform, is_silent):
    assert CONDITIONER.is_silent(compute_rms(CONDITIONER.transform_waveform(waveform)) ** 2) == is_silent


@pytest.mark.parametrize("sample_count", [0, 1, 2, 3, 4, 161, 800, 4001, 479_000, 480_000])
def test_output_is_finite_and_within_its_length_bound(sample_count):
    output = CONDITIONER.transform_waveform(generate_syllables(1 + sample_count // 3200)[:sample_count])
    assert output.dtype == np.float32
    assert np.isfinite(output).all()
    assert 0 < len(output) <= CONDITIONER.compute_max_length(sample_count) <= 480_000


def test_short_faint_background_is_trimmed_with_or_without_hiss_around_it():
    background = 0.025 * generate_white_noise(0.1, 3)
    waveform = np.concatenate([background, generate_syllables(4), background])
    expected = CONDITIONER.transform_waveform(waveform)
    np.testing.assert_allclose(CONDITIONER.transform_waveform(pad_with_noise(waveform, 0.002)), expected, atol=1e-4)
