"""Acoustic fingerprints, which recognize a recording after re-encoding, resampling, a gain, padding or trimming.

A fingerprint is the energy envelope of the band around 700 Hz, which every codec preserves: a byte for each 10 ms. It
is cheap to compute and to index, but two utterances of a short word can have the same envelope. So a match is only a
candidate until narrowband spectra, which resolve the harmonics, confirm it.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxrepro.data.audio import Waveform

_FRAME_SAMPLES = 160
_STEPS_PER_DB = 4
_RANGE_DB = 30  # lower levels are clipped, so that codec noise and padding read as silence
_BLOCK_FILTER = np.ones(10, np.float32)  # sums 2.5 ms at 4 kHz
_BLOCKS_PER_FRAME = 4
_WINDOW = np.array([3, 6, 9, 10, 10, 10, 10, 10, 9, 6, 3], np.float32)  # over blocks: about 25 ms wide

# The search indexes the envelope around a recording's strongest onsets.
_ONSET_FILTER = np.array([1, 2, 2, 1, 0, -1, -2, -2, -1], np.float32)
_INDEXED_ONSET_COUNT = 4
_QUERIED_ONSET_COUNT = 2
_DESCRIPTOR_OFFSETS = np.arange(-12, 33, 4)  # in frames from an onset
_MAX_DESCRIPTOR_DISTANCE = 0.09
_NEIGHBOR_COUNT = 4
_MAX_EXHAUSTIVE_PAIR_COUNT = 10**7
_MARGIN_FRAMES = 40
_BATCH_SIZE = 1024
_MIN_OVERLAP = 0.5  # the fraction of each recording's envelope that must be in the other's time span
_MAX_ENVELOPE_DISTANCE = 0.1
_MAX_CANDIDATE_COUNT = 3

_SPECTRUM_WINDOW = np.hanning(640)
_SPECTRUM_BINS = slice(10, 90)  # 250 to 2,250 Hz
_SPECTRUM_STEPS = 15
_LOUD_RANGE_DB = 12
# Copies through MP3, Opus and GSM have a mean above 0.94. Other utterances, even by a synthetic voice, stay below 0.9.
_MIN_MEAN_CORRELATION = 0.93
_MIN_LOCAL_CORRELATION = 0.6  # so that one differing word tells two synthesized sentences apart
_LOCAL_FRAME_COUNT = 5

# By level: the square root of the amplitude, from 0 at the clipping level to 1 at the peak.
_LOUDNESS = (10 ** (np.arange(_RANGE_DB * _STEPS_PER_DB + 1) / _STEPS_PER_DB / 40) - 1).astype(np.float32)
_LOUDNESS /= _LOUDNESS[-1]


class Candidate(NamedTuple):
    """A reference whose envelope is similar to that of a query."""

    distance: float  # the relative RMS difference of the aligned envelopes
    reference_index: int
    offset: float  # a frame's position in the reference minus its position in the query


class _Onsets(NamedTuple):
    """The fingerprint index, frame position and descriptor of each onset."""

    indices: NDArray[np.intp]
    positions: NDArray[np.float64]
    descriptors: NDArray[np.float64]


def compute_fingerprint(waveform: Waveform) -> bytes:
    """Return the fingerprint of `waveform`, which is empty for digital silence."""
    frame_count = len(waveform) // _FRAME_SAMPLES
    if frame_count * _BLOCKS_PER_FRAME < len(_WINDOW):
        return b""
    samples = waveform[: frame_count * _FRAME_SAMPLES]
    for _ in range(2):  # decimation to 4 kHz, by the filter (1, 2, 1), which keeps loud fricatives from aliasing
        centers = samples[1::2]
        sums = centers + samples[::2]
        sums[:-1] += centers[:-1]
        sums[:-1] += samples[2::2]
        sums[-1] *= 2
        samples = sums
    # The band filter is zero at DC, and at 2 kHz, where aliasing would make the energy depend on the padding.
    smoothed = samples[1:] + samples[:-1]
    power = np.zeros_like(samples)
    np.square(smoothed[2:] - smoothed[:-2], out=power[3:])
    block_energies = power.reshape(-1, len(_BLOCK_FILTER)) @ _BLOCK_FILTER
    energies = np.correlate(block_energies, _WINDOW, "same")[::_BLOCKS_PER_FRAME]
    if not (floor := energies.max() * 10 ** (-_RANGE_DB / 10)):
        return b""
    levels = np.log10(np.maximum(energies / floor, 1)) * (10 * _STEPS_PER_DB)
    return bytes(np.rint(levels).astype(np.uint8))


def find_candidates(queries: Sequence[bytes], references: Sequence[bytes]) -> Iterator[tuple[int, list[Candidate]]]:
    """Yield the index of each query that has candidates, and the closest of those. The time is near-linear.

    A stationary sound, such as room tone or a beep, has no onset and so no candidate.
    """
    if not (any(queries) and any(references)):
        return
    indexed = _locate_onsets(references, _INDEXED_ONSET_COUNT)
    queried = _locate_onsets(queries, _QUERIED_ONSET_COUNT)
    onsets, neighbors = _find_neighbors(queried.descriptors, indexed.descriptors)
    offsets = indexed.positions[neighbors] - queried.positions[onsets]
    pairs = zip(queried.indices[onsets].tolist(), indexed.indices[neighbors].tolist(), offsets.tolist(), strict=True)
    for query_index, query_pairs in groupby(pairs, lambda pair: pair[0]):
        alignments = {(index, round(offset / _LOCAL_FRAME_COUNT)): offset for _, index, offset in query_pairs}
        candidates = sorted(
            Candidate(distance, index, offset)
            for (index, _), offset in alignments.items()
            if (distance := _compute_distance(queries[query_index], references[index], offset))
            <= _MAX_ENVELOPE_DISTANCE
        )
        if candidates:
            yield query_index, candidates[:_MAX_CANDIDATE_COUNT]


def select_loud_frames(fingerprint: bytes, count: int | None = None) -> NDArray[np.intp]:
    """Return the frames that are near the peak level: all of them, or `count` evenly spaced ones."""
    levels = np.frombuffer(fingerprint, np.uint8)
    frames = np.flatnonzero(levels >= (_RANGE_DB - _LOUD_RANGE_DB) * _STEPS_PER_DB)
    if count is None or not len(frames):
        return frames
    return frames[np.linspace(0, len(frames) - 1, count + 2).astype(np.intp)[1:-1]]


def compute_spectra(waveform: Waveform, frames: NDArray[np.intp] | NDArray[np.float64]) -> NDArray[np.uint8]:
    """Return the magnitude spectra at `frames`, of shape (frames, bins), each quantized relative to its peak."""
    starts = np.rint(frames * _FRAME_SAMPLES).astype(np.intp) - len(_SPECTRUM_WINDOW) // 2
    segments = waveform.take(starts[:, None] + np.arange(len(_SPECTRUM_WINDOW)), mode="clip")
    magnitudes = np.abs(np.fft.rfft(segments * _SPECTRUM_WINDOW)[:, _SPECTRUM_BINS])
    peaks = magnitudes.max(axis=1, keepdims=True).clip(1e-12)
    spectra: NDArray[np.uint8] = np.rint(magnitudes / peaks * _SPECTRUM_STEPS).astype(np.uint8)
    return spectra


def match_spectra(query: Waveform, offset: float, frames: NDArray[np.intp], spectra: NDArray[np.uint8]) -> bool:
    """Return whether `query` is a copy of the candidate at `offset`, which has `spectra` at its `frames`."""
    query_frames = frames - offset
    margin = len(_SPECTRUM_WINDOW) / 2 / _FRAME_SAMPLES
    is_inside = (np.minimum(frames, query_frames) >= margin) & (query_frames <= len(query) / _FRAME_SAMPLES - margin)
    if not is_inside.any():
        return False
    pair = np.stack([compute_spectra(query, query_frames[is_inside]), spectra[is_inside]]).astype(np.float32)
    pair -= pair.mean(axis=2, keepdims=True)
    pair /= np.linalg.norm(pair, axis=2, keepdims=True).clip(1e-6)
    correlations = (pair[0] * pair[1]).sum(axis=1)
    local_count = min(_LOCAL_FRAME_COUNT, len(correlations))
    local_correlations = np.convolve(correlations, np.full(local_count, 1 / local_count), "valid")
    return bool(correlations.mean() >= _MIN_MEAN_CORRELATION and local_correlations.min() >= _MIN_LOCAL_CORRELATION)


def _find_neighbors(
    queries: NDArray[np.float64], references: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row in `queries`, in ascending order, and the row in `references` of each close pair."""
    if len(queries) * len(references) > _MAX_EXHAUSTIVE_PAIR_COUNT:
        from scipy.spatial import KDTree  # its import takes longer than the exhaustive search of a small corpus

        distances, neighbors = KDTree(references).query(
            queries, _NEIGHBOR_COUNT, eps=0.5, distance_upper_bound=_MAX_DESCRIPTOR_DISTANCE
        )
        is_close = np.isfinite(distances)
        return is_close.nonzero()[0], neighbors[is_close]
    similarities = queries.astype(np.float32) @ references.astype(np.float32).T  # of unit vectors
    rows, columns = np.nonzero(similarities >= 1 - _MAX_DESCRIPTOR_DISTANCE**2 / 2)
    order = _select_top_scores(rows, similarities[rows, columns], _NEIGHBOR_COUNT)
    return rows[order], columns[order]


def _select_top_scores(groups: NDArray[np.intp], scores: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` highest scores of each group. `groups` is in ascending order."""
    order = np.lexsort((-scores, groups))
    return order[np.arange(len(order)) - np.searchsorted(groups, groups) < count]


def _decode_loudness(fingerprint: bytes) -> NDArray[np.float32]:
    return _LOUDNESS.take(np.frombuffer(fingerprint, np.uint8))


def _locate_onsets(fingerprints: Sequence[bytes], onset_count: int) -> _Onsets:
    """Return the `onset_count` steepest rises of each envelope. A batch is processed as one concatenated envelope."""
    margin = bytes(_MARGIN_FRAMES)
    results = []
    for batch_index, batch in enumerate(batched(fingerprints, _BATCH_SIZE)):
        loudness = _decode_loudness(margin.join([b"", *batch, b""]))
        lengths = np.array([len(fingerprint) for fingerprint in batch])
        starts = np.cumsum(lengths + _MARGIN_FRAMES) - lengths
        slopes = np.convolve(loudness, _ONSET_FILTER, "same")
        peaks = 1 + np.flatnonzero((slopes[1:-1] > np.maximum(slopes[:-2], 1)) & (slopes[1:-1] >= slopes[2:]))
        indices = np.searchsorted(starts, peaks, "right") - 1
        # The edge of a recording is not an onset.
        is_inside = (indices >= 0) & (peaks - starts[indices] > len(_ONSET_FILTER) // 2)
        peaks = peaks[is_inside]
        indices = indices[is_inside]
        order = _select_top_scores(indices, slopes[peaks], onset_count)
        peaks = peaks[order]
        indices = indices[order]
        before, at, after = slopes[peaks - 1], slopes[peaks], slopes[peaks + 1]
        positions = peaks + (after - before) / (2 * ((at - before) + (at - after)))  # parabolic interpolation
        descriptors = np.interp(positions[:, None] + _DESCRIPTOR_OFFSETS, np.arange(len(loudness)), loudness)
        descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True).clip(1e-6)
        results.append((indices + batch_index * _BATCH_SIZE, positions - starts[indices], descriptors))
    return _Onsets(*map(np.concatenate, zip(*results, strict=True)))


def _compute_distance(query: bytes, reference: bytes, offset: float) -> float:
    """Return the relative difference of the envelopes where they overlap, or infinity if they overlap too little."""
    shift = math.floor(offset)
    start = max(0, -shift)
    end = min(len(query), len(reference) - shift - 1)
    # Summing the bytes in Python rejects most pairs faster than NumPy could.
    query_sum = sum(query[start:end])
    reference_sum = sum(reference[start + shift : end + shift])
    if min(query_sum, reference_sum) <= _MIN_OVERLAP * max(sum(query), sum(reference)):
        return math.inf
    first = _decode_loudness(query[start:end])
    second = _decode_loudness(reference[start + shift : end + shift + 1])
    second = second[:-1] + (offset - shift) * (second[1:] - second[:-1])
    squared_cosine = float(first @ second) ** 2 / (float(first @ first) * float(second @ second))
    return math.sqrt(max(0, 1 - squared_cosine))
