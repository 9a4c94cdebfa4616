"""Energy-based segmentation of a long recording at its pauses."""

from itertools import pairwise

import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, Waveform

FRAME_LENGTH = SAMPLE_RATE // 100  # samples
_SMOOTHING_FRAME_COUNT = 30
_NOISE_FLOOR_PERCENTILE = 5
# Power ratios to the noise floor.
_SILENCE_RATIO = 10**0.3  # 3 dB
_SPEECH_RATIO = 10**1.2  # 12 dB
_SPEECH_RANGE_RATIO = 10**3.5  # 35 dB, from the peak down


def split_at_pauses(waveform: Waveform, max_seconds: float, range_db: float = np.inf) -> list[tuple[int, int]]:
    """Return the (start, end) sample indices of segments of at most `max_seconds`, split at the minima of the power.

    A segment that stays within 3 dB of the noise floor is omitted, provided that the recording peaks 12 dB above that
    floor. Digital silence is always omitted, and so is a segment that stays `range_db` below the peak.
    """
    power = _compute_smoothed_power(waveform)
    max_frame_count = int(max_seconds * SAMPLE_RATE / FRAME_LENGTH) - 1
    min_frame_count = max_frame_count // 4
    boundaries = [0]
    while len(power) - boundaries[-1] > max_frame_count:
        earliest = boundaries[-1] + min_frame_count
        latest = min(boundaries[-1] + max_frame_count, len(power) - min_frame_count)
        boundaries.append(earliest + int(power[earliest:latest].argmin()))
    boundaries.append(len(power))

    noise_floor = np.percentile(power[power > 0], _NOISE_FLOOR_PERCENTILE) if power.any() else 0
    silence_threshold = noise_floor * _SILENCE_RATIO if power.max() > noise_floor * _SPEECH_RATIO else 0
    silence_threshold = max(silence_threshold, power.max() * 10 ** (-range_db / 10))
    return [
        (start * FRAME_LENGTH, len(waveform) if end == len(power) else end * FRAME_LENGTH)
        for start, end in pairwise(boundaries)
        if power[start:end].max() > silence_threshold
    ]


def find_speech_frames(waveform: Waveform) -> np.ndarray:
    """Return the indices of the frames that are above the noise floor, and within 35 dB of the peak."""
    if len(waveform) < _SMOOTHING_FRAME_COUNT * FRAME_LENGTH:
        return np.arange(len(waveform) // FRAME_LENGTH)
    power = _compute_smoothed_power(waveform - waveform.mean())
    noise_floor = np.percentile(power, _NOISE_FLOOR_PERCENTILE)
    noise_threshold = noise_floor * _SILENCE_RATIO if power.max() > noise_floor * _SPEECH_RATIO else 0
    return np.flatnonzero(power > max(noise_threshold, power.max() / _SPEECH_RANGE_RATIO))


def _compute_smoothed_power(waveform: Waveform) -> np.ndarray:
    frames = waveform[: len(waveform) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
    return np.convolve(np.einsum("ij,ij->i", frames, frames), np.hanning(_SMOOTHING_FRAME_COUNT), "same")
