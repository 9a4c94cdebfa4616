"""Blocks of decoded samples: their validation, and their conversion to mono at 16 kHz."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from voxrepro.utils.errors import UserError

SAMPLE_RATE = 16_000
MIN_SAMPLE_RATE = 1000
_MAX_AMPLITUDE = 100  # float audio may exceed 1 slightly; values far beyond that are unscaled integers
# The power of the channels' sum over the sum of their powers is 1 if they are independent, and 0 if they are opposite.
_MAX_CANCELLATION_RATIO = 0.25
_DETECTION_SAMPLE_RATE = 8000

Samples = NDArray[np.float32]


class Block(NamedTuple):
    """Consecutive samples of a recording, of shape (frames, channels)."""

    samples: Samples
    sample_rate: int


class CancellationDetector:
    """An accumulator that detects channels of opposite polarity, whose average is nearly silent."""

    def __init__(self) -> None:
        self._covariances: dict[int, NDArray[np.float64]] = {}  # by channel count, which concatenation can change

    def add_block(self, block: Block) -> Block:
        frame_count, channel_count = block.samples.shape
        if frame_count and channel_count > 1:
            stride = max(block.sample_rate // _DETECTION_SAMPLE_RATE, 1)
            channels = np.array(block.samples[::stride].T, order="C")
            channels -= channels.mean(axis=1, keepdims=True)
            covariance = (channels @ channels.T).astype(np.float64)
            self._covariances[channel_count] = self._covariances.get(channel_count, 0) + covariance
        return block

    def select_channel(self) -> int | None:
        """Return the first loud channel if the channels cancel out, or None if they can be averaged."""
        for covariance in self._covariances.values():
            powers = covariance.diagonal()
            if covariance.sum() < _MAX_CANCELLATION_RATIO * powers.sum():
                return int(np.argmax(powers >= powers.max() / 2))
        return None


def find_uncancelled_channel(blocks: Iterable[Block]) -> int | None:
    """Return the channel to read in place of the average if the channels cancel out, and otherwise None."""
    detector = CancellationDetector()
    for block in blocks:
        detector.add_block(block)
    return detector.select_channel()


def convert_to_mono(source_name: Path | str, samples: Samples, channel: int | None) -> Samples:
    """Return one channel of `samples` (frames, channels), or their average if `channel` is None."""
    channel_count = samples.shape[1]
    if channel is not None and channel >= channel_count:
        raise UserError(f"{source_name} has {channel_count} channel(s), so no channel {channel}. Count from 0.")
    if channel is not None or channel_count == 1:
        samples = samples[:, channel or 0]
    peak_amplitude = max(samples.max(initial=0), -samples.min(initial=0))
    if not peak_amplitude <= _MAX_AMPLITUDE:  # also true for NaN
        raise UserError(f"{source_name} contains NaN, or samples far outside -1 to 1. Export or scale it again.")
    if samples.ndim == 2:  # the first form has the same result, and is ten times as fast
        samples = (samples[:, 0] + samples[:, 1]) / 2 if channel_count == 2 else samples.mean(axis=1)
    return np.ascontiguousarray(samples)


def convert_blocks(path: Path, blocks: Iterable[Block], channel: int | None) -> Iterator[Samples]:
    """Yield `blocks` as mono at 16 kHz."""
    for sample_rate, group in groupby(blocks, lambda block: block.sample_rate):
        if sample_rate < MIN_SAMPLE_RATE:
            raise UserError(f"{path} declares a sample rate of {sample_rate} Hz. Save it again as WAV or FLAC.")
        chunks = (convert_to_mono(path, block.samples, channel) for block in group)
        if sample_rate == SAMPLE_RATE:
            yield from chunks
        else:
            resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
            yield from map(resampler.resample_chunk, chunks)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def validate_completeness(path: Path, actual_seconds: float, declared_seconds: float, tolerance: float = 0.1) -> None:
    """Reject a truncated file. Some encoders overstate the length, so `tolerance` seconds, at most 20%, pass."""
    if declared_seconds - actual_seconds > min(tolerance, declared_seconds / 5):
        raise UserError(
            f"{path} is truncated: it contains {actual_seconds:.2f} of the {declared_seconds:.2f} s that its header "
            "declares. Copy or save it again."
        )


def validate_duration(source_name: Path | str, seconds: float, max_seconds: float, is_partial: bool = False) -> None:
    """Reject a duration of 0 or over `max_seconds`. With `is_partial`, `seconds` is a lower bound."""
    if seconds > max_seconds:
        duration = f"at least {seconds:.1f}" if is_partial else f"{seconds:.1f}"
        raise UserError(
            f"{source_name} lasts {duration} s, and the limit is {max_seconds:g} s. Split it into shorter recordings."
        )
    if not (seconds or is_partial):
        raise UserError(f"{source_name} contains no samples. Record it again.")
