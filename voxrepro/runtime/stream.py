"""Endpointing: prediction on a live stream, with a result for each command as it ends."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from voxrepro.data.audio import SAMPLE_RATE, Waveform, convert_array_to_block
from voxrepro.data.audio_blocks import MIN_SAMPLE_RATE, CancellationDetector, convert_to_mono
from voxrepro.runtime.results import Prediction
from voxrepro.runtime.segmenters import Segmenter
from voxrepro.runtime.voice_activity import FRAME_LENGTH, Span
from voxrepro.utils.errors import UserError

DEFAULT_PAUSE_SECONDS = 0.7
_PAUSE_LIMITS_SECONDS = (0.4, 10.0)
_MAX_SAMPLE_RATE = 768_000
_INCOMPLETE_PAUSE_SECONDS = 2.0  # in place of `pause_seconds`, after what seems to be only the start of a command
_STEP_LENGTH = 2 * FRAME_LENGTH  # endpoints are sought at multiples of it, so that chunk sizes affect no result
_RETAINED_LENGTH = SAMPLE_RATE  # of audio without speech, in which a span may yet be found to start
_CHUNK_NAME = "The chunk"


class Stream:
    """One source of audio, as `Predictor.create_stream` returns it. It holds only the speech that is not yet returned.

    Each prediction has `start` and `end`, in seconds from the first sample.
    """

    def __init__(self, segmenter: Segmenter, sample_rate: int, pause_seconds: float) -> None:
        if not MIN_SAMPLE_RATE <= sample_rate <= _MAX_SAMPLE_RATE:
            raise UserError(
                f"sample_rate={sample_rate} is out of range. Give it in Hz, from {MIN_SAMPLE_RATE} to "
                f"{_MAX_SAMPLE_RATE}."
            )
        min_seconds, max_seconds = _PAUSE_LIMITS_SECONDS
        if not min_seconds <= pause_seconds <= max_seconds:
            raise UserError(
                f"pause_seconds={pause_seconds:g} is out of range. Use a value from {min_seconds:g} to {max_seconds:g}."
            )
        self._segmenter = segmenter
        self._audio = segmenter.audio
        self._sample_rate = sample_rate
        self._pause_seconds = pause_seconds
        self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1) if sample_rate != SAMPLE_RATE else None
        self._cancellation_detector = CancellationDetector()
        self._odd_byte = b""
        self._remainder: Waveform = np.zeros(0, np.float32)  # less than one step
        self._pending_start = 0  # the speech before this sample has been returned

    def process_chunk(self, samples: ArrayLike | bytes) -> list[Prediction]:
        """Return the predictions of the commands that have ended by the end of `samples`, which may have any length.

        They are floats or integer PCM of shape (frames,) or (frames, channels), or bytes of 16-bit mono PCM.
        """
        waveform = self._convert_chunk(samples)
        if self._resampler:
            waveform = self._resampler.resample_chunk(waveform)
        return self._process_waveform(waveform)

    def flush_buffer(self) -> list[Prediction]:
        """Return the predictions of the remaining speech, as if a long pause followed. The stream can then continue."""
        predictions = []
        if self._resampler:
            predictions += self._process_waveform(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
            self._resampler.clear()
        self._audio.append_samples(self._remainder)
        self._remainder = self._remainder[:0]
        spans = self._audio.find_speech_spans(self._pending_start)
        return predictions + self._emit_segments(self._segmenter.find_segments(spans))

    def _convert_chunk(self, samples: ArrayLike | bytes) -> Waveform:
        if isinstance(samples, bytes | bytearray) or (isinstance(samples, memoryview) and samples.itemsize == 1):
            content = self._odd_byte + samples
            self._odd_byte = content[len(content) // 2 * 2 :]
            samples = np.frombuffer(content, "<i2", len(content) // 2)
        block = convert_array_to_block(samples, self._sample_rate, _CHUNK_NAME)
        average = convert_to_mono(_CHUNK_NAME, block.samples, None)  # it rejects NaN, before the detector sums it
        self._cancellation_detector.add_block(block)
        channel = self._cancellation_detector.select_channel() if block.samples.shape[1] > 1 else None
        return average if channel is None else convert_to_mono(_CHUNK_NAME, block.samples, channel)

    def _process_waveform(self, waveform: Waveform) -> list[Prediction]:
        waveform = np.concatenate([self._remainder, waveform])
        length = len(waveform) // _STEP_LENGTH * _STEP_LENGTH
        self._remainder = waveform[length:].copy()
        predictions = []
        for samples in waveform[:length].reshape(-1, _STEP_LENGTH):
            self._audio.append_samples(samples)
            predictions += self._emit_segments(self._find_ended_segments())
        return predictions

    def _find_ended_segments(self) -> list[Span]:
        spans = self._audio.find_speech_spans(self._pending_start)
        if not spans:
            self._segmenter.discard_samples(self._audio.end - _RETAINED_LENGTH)
            return []
        pause_seconds = Span(spans[-1].end, self._audio.end).seconds
        is_full = spans[0].join_span(spans[-1]).seconds >= self._segmenter.max_seconds
        if not (is_full or self._audio.has_ended(spans[-1])):
            return []
        # Commands are decoded as soon as a pause starts, so that the computation overlaps the wait for its end.
        segments = self._segmenter.find_segments(spans)
        timeout = self._pause_seconds
        if self._segmenter.is_incomplete(segments[-1]):
            timeout = max(timeout, _INCOMPLETE_PAUSE_SECONDS)
        if pause_seconds >= timeout:
            return segments
        if is_full:
            return segments[:-1] or segments
        # The last segment may continue, and the boundary before it is judged again when it does.
        return segments[:-2]

    def _emit_segments(self, segments: list[Span]) -> list[Prediction]:
        if not segments:
            return []
        predictions = self._segmenter.predict_segments(segments)
        self._pending_start = segments[-1].end
        self._segmenter.discard_samples(self._pending_start)
        return predictions
