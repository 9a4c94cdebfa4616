"""Waveform conditioning, which makes a model's input independent of gain, DC offset and surrounding silence.

Every threshold is relative to the loudest 200 ms, and the frame grid is anchored at the largest sample. So neither
depends on the gain, or on how much background precedes or follows the speech.
"""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from voxrepro.config.base import Config
from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform

_FRAME_LENGTH = SAMPLE_RATE // 100  # samples
_MAX_SAMPLE_COUNT = int(MAX_SECONDS * SAMPLE_RATE)
# Window lengths, in frames.
_PEAK_WINDOW = 21
_SMOOTHING_WINDOW = 5
_STATIONARY_WINDOW = 41
_MIN_SPEECH_WINDOW = 3
_MAX_PAUSE_WINDOW = 51
# Between these noise levels, relative to the peak, the next two pairs of values are interpolated. Louder noise can
# mask more speech, so it must be steadier to count as background, and more of it is kept beside the speech.
_NOISE_LEVELS_DB = (-29, -15)
_STATIONARY_RANGES_DB = (6, 2.5)
_NOISE_MARGINS = (0, 30)  # frames
_NOISE_FLUCTUATION_DB = 2  # of single frames of steady noise, above its smoothed level
_MAX_PLATEAU_SPREAD_DB = 4  # the interquartile range; a soft word has more
_ACTIVE_RANGE_DB = 20  # below the peak: the frames that determine the speech level
_MIN_MODULATION_DB = 3.5  # from a recording's 10th percentile to its peak; with less, it is steady
_BACKGROUND_GAIN_DB = -35  # of steady noise, relative to `level_db`
_MAX_SILENCE_DB = -30  # the same for the power of a conditioned waveform that is silent
_PITCH_LAGS = slice(32, 320)  # samples
_MIN_PERIODICITY = 0.5  # of the normalized autocorrelation
_MIN_POWER = 1e-30


class _Activity(NamedTuple):
    frames: np.ndarray  # (frames, _FRAME_LENGTH)
    first_sample: int  # the index in the recording at which the first frame starts; it may be negative
    is_kept: np.ndarray  # (frames,)
    level_db: float  # of the speech; infinite for digital silence


class WaveformConditioner(Config):
    """DC removal, silence trimming and level normalization. A model stores the one that it was trained with."""

    level_db: float = Field(default=-26, le=0)  # the RMS of the active speech, relative to full scale
    range_db: float = Field(default=40, gt=0)  # a frame further below the peak is silence
    dither_db: float = -50  # relative to `level_db`; it masks the difference between zeros and faint noise
    margin_seconds: float = Field(default=0.1, gt=0, le=1)  # of dither alone, before and after the speech

    def transform_waveform(self, waveform: Waveform) -> Waveform:
        """Return the speech at `level_db`, between two margins, with each pause shortened to half a second.

        Steady noise without speech gets the level of a background instead. The result is cut at `MAX_SECONDS`.
        """
        activity = self._detect_activity(waveform)
        speech = activity.frames[activity.is_kept].ravel()[:_MAX_SAMPLE_COUNT]
        margin = min(int(self.margin_seconds * SAMPLE_RATE), (_MAX_SAMPLE_COUNT - len(speech)) // 2)
        output = np.resize(_generate_dither(self.level_db + self.dither_db), len(speech) + 2 * margin)
        if len(speech):
            speech -= speech.mean(dtype=np.float64).astype(np.float32)
            speech *= np.float32(10 ** ((self.level_db - activity.level_db) / 20))
            output[margin : margin + len(speech)] += speech
        return output

    def is_silent(self, conditioned_power: float) -> bool:
        """Return whether a conditioned waveform with this mean square came from silence or steady noise."""
        return bool(_convert_to_decibels(conditioned_power) < self.level_db + _MAX_SILENCE_DB)

    def compute_max_length(self, sample_count: int) -> int:
        """Return an upper bound on the conditioned length of `sample_count` samples."""
        return min(sample_count + 2 * (int(self.margin_seconds * SAMPLE_RATE) + _FRAME_LENGTH), _MAX_SAMPLE_COUNT)

    def find_speech_span(self, waveform: Waveform) -> tuple[int, int]:
        """Return the (start, end) sample indices of the part of `waveform` that conditioning does not trim."""
        activity = self._detect_activity(waveform)
        starts = activity.first_sample + _FRAME_LENGTH * np.flatnonzero(activity.is_kept)
        return (max(int(starts[0]), 0), min(int(starts[-1]) + _FRAME_LENGTH, len(waveform))) if len(starts) else (0, 0)

    def _detect_activity(self, waveform: Waveform) -> _Activity:
        frames, first_sample = _split_frames(waveform)
        if not len(frames):
            return _Activity(frames, 0, np.zeros(0, bool), np.inf)
        centered = frames - frames.mean(axis=1, keepdims=True)
        powers = np.einsum("ij,ij->i", centered, centered).astype(np.float64) / _FRAME_LENGTH
        peak_db = _convert_to_decibels(np.convolve(powers, np.ones(_PEAK_WINDOW)).max() / _PEAK_WINDOW)
        levels = _convert_to_decibels(powers) - peak_db
        smoothed = _convert_to_decibels(_extract_windows(powers, _SMOOTHING_WINDOW, "symmetric").mean(axis=1)) - peak_db
        if np.sort(smoothed)[len(frames) // 10] > -_MIN_MODULATION_DB:
            gain_db = 0 if _is_periodic(frames[len(frames) // 4 :][:_PEAK_WINDOW].ravel()) else _BACKGROUND_GAIN_DB
            return _Activity(frames, first_sample, np.ones(len(frames), bool), peak_db - gain_db)

        is_speech = (levels > -self.range_db) & ~_detect_stationary_noise(levels, smoothed)
        is_speech = _expand_mask(~_expand_mask(~is_speech, _MIN_SPEECH_WINDOW), _MIN_SPEECH_WINDOW) | (levels > -3)
        indices = np.flatnonzero(is_speech)
        start = int(indices[0]) + _count_plateau_frames(levels[indices[0] :])
        end = int(indices[-1]) + 1 - _count_plateau_frames(levels[indices[-1] :: -1])
        start = max(start - _compute_noise_margin(levels[:start][::-1]), 0)
        end += _compute_noise_margin(levels[end:])
        is_kept = _expand_mask(is_speech, _MAX_PAUSE_WINDOW)
        is_kept[:start] = is_kept[end:] = False
        level_db = _convert_to_decibels(powers[is_speech & (levels > -_ACTIVE_RANGE_DB)].mean())
        return _Activity(frames, first_sample, is_kept, level_db)


def _split_frames(waveform: Waveform) -> tuple[np.ndarray, int]:
    """Return the frames between any leading and trailing digital silence, and the index of their first sample."""
    is_change = waveform[1:] != waveform[:-1]
    start = 1 + int(is_change.argmax()) if is_change.any() else 0
    samples = waveform[start : len(is_change) - int(is_change[::-1].argmax())] if start else waveform[:0]
    if not len(samples):
        return np.zeros((0, _FRAME_LENGTH), np.float32), 0
    left_count = -int(samples.argmax()) % _FRAME_LENGTH
    right_count = -(left_count + len(samples)) % _FRAME_LENGTH
    return np.pad(samples, (left_count, right_count), "symmetric").reshape(-1, _FRAME_LENGTH), start - left_count


def _detect_stationary_noise(levels: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    """Return a mask of the frames in any window whose `smoothed` levels, in dB relative to the peak, are steady."""
    windows = _extract_windows(smoothed, _STATIONARY_WINDOW, "constant")  # one that passes an edge has the peak's level
    max_levels = windows.max(axis=1)
    is_steady = max_levels - windows.min(axis=1) < np.interp(max_levels, _NOISE_LEVELS_DB, _STATIONARY_RANGES_DB)
    is_loud = smoothed > _NOISE_LEVELS_DB[0] - _NOISE_FLUCTUATION_DB
    length = _STATIONARY_WINDOW + _SMOOTHING_WINDOW - 1
    # A window of faint noise can overlap the onset of speech, whose frames it must not claim.
    return _expand_mask(is_steady & is_loud, length) | (
        _expand_mask(is_steady, length) & (levels <= _NOISE_LEVELS_DB[0])
    )


def _count_plateau_frames(levels: np.ndarray) -> int:
    """Return how many leading frames are faint, flat background that is too short to be detected as stationary."""
    count = int(np.argmax(levels > _NOISE_LEVELS_DB[0]))
    ordered = np.sort(levels[:count])
    is_flat = 0 < count < _STATIONARY_WINDOW and ordered[3 * count // 4] - ordered[count // 4] < _MAX_PLATEAU_SPREAD_DB
    return count if is_flat else 0


def _is_periodic(samples: np.ndarray) -> bool:
    """Return whether `samples` are a tone or a sustained vowel. Differencing keeps low-frequency noise from passing."""
    spectrum = np.fft.rfft(np.diff(samples.astype(np.float64)), 2 * (len(samples) + _PITCH_LAGS.stop))
    autocorrelation = np.fft.irfft(np.abs(spectrum) ** 2)
    return bool(autocorrelation[_PITCH_LAGS].max() > _MIN_PERIODICITY * autocorrelation[0])


def _compute_noise_margin(levels: np.ndarray) -> int:
    """Return how many frames of background to keep. `levels` are its frames', from the speech outward."""
    if not len(levels):
        return 0
    ordered = np.sort(levels[:_PEAK_WINDOW])
    return round(float(np.interp(ordered[len(ordered) // 2], _NOISE_LEVELS_DB, _NOISE_MARGINS)))


def _extract_windows(values: np.ndarray, length: int, mode: Literal["constant", "symmetric"]) -> np.ndarray:
    """Return (len(values), length): the window that is centered on each value."""
    return sliding_window_view(np.pad(values, length // 2, mode), length)


def _expand_mask(mask: np.ndarray, length: int) -> np.ndarray:
    return np.convolve(mask, np.ones(length))[length // 2 : length // 2 + len(mask)] > 0


def _convert_to_decibels(power: np.ndarray | float) -> Any:
    return 10 * np.log10(np.maximum(power, _MIN_POWER))


@cache
def _generate_dither(level_db: float) -> Waveform:
    """Return white noise from RandomState, whose stream NumPy guarantees across versions."""
    return np.random.RandomState(0).normal(0, 10 ** (level_db / 20), 2 * SAMPLE_RATE).astype(np.float32)
