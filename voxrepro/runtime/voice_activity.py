"""Voice activity detection with Earshot, a small neural detector that needs neither torch nor ONNX Runtime."""

from typing import NamedTuple, Self

import numpy as np
from earshot import Detector
from numpy.lib.stride_tricks import sliding_window_view

from voxrepro.data.audio import SAMPLE_RATE, Waveform

FRAME_LENGTH = 256  # samples; the only length that the detector takes
_MIN_PAUSE_LENGTH = 19 * FRAME_LENGTH  # 0.3 s; a shorter pause is part of a span of speech
_SMOOTHING_FRAME_COUNT = 8
_SMOOTHING_DELAY = _SMOOTHING_FRAME_COUNT // 2 * FRAME_LENGTH  # of the scores, in samples
_SPEECH_THRESHOLD = 0.65  # of the smoothed score
# Speech is also near a core frame, which has a higher score. So noise with a middling score cannot prolong it.
_CORE_THRESHOLD = 0.75
_MAX_CORE_DISTANCE = 8  # frames
_MIN_CORE_FRAME_COUNT = 3  # in a span
_CLEAR_SPEECH_THRESHOLD = 0.85
# The detector takes loud noise for speech, and misses faint speech. So its input is attenuated to the first noise
# floor, or amplified toward the peak, but not beyond the second noise floor. Each is the RMS of recent frames.
_MAX_NOISE_RMS = 0.012
_MIN_PEAK_RMS = 0.06
_MAX_AMPLIFIED_NOISE_RMS = 0.004
_RECORDING_AMPLITUDE = 0.5  # the peak to which a whole recording is scaled first
_MIN_RMS = 1e-5
_LEVEL_FRAME_COUNT = 256  # 4 s
_BLOCK_LENGTH = 4096 * FRAME_LENGTH  # a long recording is scored in blocks, to bound the temporary arrays


class Span(NamedTuple):
    """An interval of a recording or a stream, in samples."""

    start: int
    end: int  # exclusive

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / SAMPLE_RATE

    def join_span(self, later: "Span") -> "Span":
        return Span(self.start, later.end)

    def split_span(self, cut: int) -> tuple["Span", "Span"]:
        return Span(self.start, cut), Span(cut, self.end)


class ScoredAudio:
    """The latest part of a stream, with the smoothed speech score of each frame. Indices count from its start."""

    def __init__(self, gain: float = 1.0) -> None:
        self._detector = Detector()
        self._gain = np.float32(gain)  # of the detector's input
        self._raw_scores = np.zeros(_SMOOTHING_FRAME_COUNT - 1)  # of the latest frames
        self._powers = np.zeros(0)  # of the latest frames
        self._scores = np.zeros(0)
        self._waveform: Waveform = np.zeros(0, np.float32)
        self.start = 0  # the first sample that is not discarded

    @classmethod
    def create_from_recording(cls, waveform: Waveform) -> Self:
        """Return all of `waveform`, with scores that are independent of its gain."""
        audio = cls(2 * _RECORDING_AMPLITUDE / max(float(np.ptp(waveform)), _MIN_RMS))
        audio.append_samples(waveform)
        return audio

    @property
    def end(self) -> int:
        return self.start + len(self._waveform)

    def append_samples(self, samples: Waveform) -> None:
        """Score the frames that `samples` complete. The first array is kept without a copy."""
        self._waveform = np.concatenate([self._waveform, samples]) if len(self._waveform) else samples
        unscored = self._waveform[len(self._scores) * FRAME_LENGTH : len(self._waveform) // FRAME_LENGTH * FRAME_LENGTH]
        for start in range(0, len(unscored), _BLOCK_LENGTH):
            self._score_frames(unscored[start : start + _BLOCK_LENGTH].reshape(-1, FRAME_LENGTH))

    def discard_samples(self, end: int) -> None:
        """Discard the frames before sample `end`."""
        frame_count = max(end - self.start, 0) // FRAME_LENGTH
        self._scores = self._scores[frame_count:]
        self._waveform = self._waveform[frame_count * FRAME_LENGTH :]
        self.start += frame_count * FRAME_LENGTH

    def get_samples(self, span: Span) -> Waveform:
        return self._waveform[max(span.start - self.start, 0) : span.end - self.start]

    def get_score(self, sample: int) -> float:
        _, [score] = self._get_scores(Span(sample, sample + FRAME_LENGTH))
        return float(score)

    def find_speech_spans(self, start: int = 0) -> list[Span]:
        """Return the spans of speech from sample `start` on."""
        start = max(start, self.start)
        first_sample, scores = self._get_scores(Span(start, self.end))
        if not (scores > _CORE_THRESHOLD).any():
            return []
        is_core = np.pad(scores > _CORE_THRESHOLD, _MAX_CORE_DISTANCE)
        is_near_core = np.convolve(is_core, np.ones(2 * _MAX_CORE_DISTANCE + 1), "valid") > 0
        indices = np.flatnonzero((scores > _SPEECH_THRESHOLD) & is_near_core)
        samples = first_sample + FRAME_LENGTH * indices
        group_starts = np.flatnonzero(np.diff(samples) > _MIN_PAUSE_LENGTH) + 1
        return [
            # The detector itself is late at an onset, by about as much as the smoothing.
            Span(max(int(group[0]) - _SMOOTHING_DELAY, start), int(group[-1]) + FRAME_LENGTH)
            for group, group_scores in zip(
                np.split(samples, group_starts), np.split(scores[indices], group_starts), strict=True
            )
            if np.count_nonzero(group_scores > _CORE_THRESHOLD) >= _MIN_CORE_FRAME_COUNT
        ]

    def has_ended(self, span: Span) -> bool:
        """Return whether the pause after the last span is so long that no later speech can extend it."""
        return self.end - span.end >= _MIN_PAUSE_LENGTH + _SMOOTHING_DELAY

    def measure_clear_speech(self, span: Span) -> float:
        """Return the seconds of `span` with a score that noise seldom reaches."""
        _, scores = self._get_scores(span)
        return int(np.count_nonzero(scores > _CLEAR_SPEECH_THRESHOLD)) * FRAME_LENGTH / SAMPLE_RATE

    def find_score_minima(self, span: Span, min_distance_seconds: float) -> list[int]:
        """Return the samples in `span` where the score has a local minimum, lowest first. Words tend to end there."""
        first_sample, scores = self._get_scores(span)
        padded = np.r_[np.inf, scores, np.inf]
        indices = np.flatnonzero((scores <= padded[:-2]) & (scores <= padded[2:]))
        minima: list[int] = []
        for sample in (first_sample + FRAME_LENGTH * indices[scores[indices].argsort(kind="stable")]).tolist():
            if all(abs(sample - other) >= min_distance_seconds * SAMPLE_RATE for other in minima):
                minima.append(sample)
        return minima

    def _get_scores(self, span: Span) -> tuple[int, np.ndarray]:
        """Return the first sample of the first frame that starts in `span`, and the scores of those frames."""
        origin = self.start - _SMOOTHING_DELAY
        first_index, end_index = (max(-((origin - sample) // FRAME_LENGTH), 0) for sample in span)
        return origin + first_index * FRAME_LENGTH, self._scores[first_index:end_index]

    def _score_frames(self, frames: np.ndarray) -> None:
        frames = self._gain * (frames - frames.mean(axis=1, keepdims=True))
        gains = self._compute_gains(np.square(frames, dtype=np.float64).mean(axis=1))
        scaled_frames = (frames * gains[:, None].astype(np.float32)).clip(-1, 1)
        raw_scores = np.concatenate([self._raw_scores, list(map(self._detector.predict_f32, scaled_frames))])
        self._scores = np.concatenate([self._scores, _average_frames(raw_scores)])
        self._raw_scores = raw_scores[len(frames) :]

    def _compute_gains(self, new_powers: np.ndarray) -> np.ndarray:
        """Return the automatic gain of each new frame, from its power and those of the frames before it."""
        if not len(self._powers):
            self._powers = np.full(_LEVEL_FRAME_COUNT + _SMOOTHING_FRAME_COUNT - 2, new_powers[0])
        powers = np.concatenate([self._powers, new_powers])
        self._powers = powers[len(new_powers) :]
        noise_powers = sliding_window_view(_average_frames(powers), _LEVEL_FRAME_COUNT).min(axis=1)
        peak_powers = sliding_window_view(powers[_SMOOTHING_FRAME_COUNT - 1 :], _LEVEL_FRAME_COUNT).max(axis=1)
        noise_rms, peak_rms = np.sqrt([noise_powers, peak_powers]) + _MIN_RMS
        amplification = np.minimum(_MIN_PEAK_RMS / peak_rms, _MAX_AMPLIFIED_NOISE_RMS / noise_rms)
        return np.asarray(np.minimum(amplification.clip(min=1), _MAX_NOISE_RMS / noise_rms))


def _average_frames(values: np.ndarray) -> np.ndarray:
    """Return the moving average of `values`, without the windows that are incomplete."""
    return np.convolve(values, np.full(_SMOOTHING_FRAME_COUNT, 1 / _SMOOTHING_FRAME_COUNT), "valid")
