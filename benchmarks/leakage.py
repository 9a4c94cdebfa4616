"""The recall, false alarms and speed of the search for leaked recordings.

python -m benchmarks.leakage TABLE...
"""

import io
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import SAMPLE_RATE, Waveform, resample_waveform
from voxrepro.data.fingerprint import (
    compute_fingerprint,
    compute_spectra,
    find_candidates,
    match_spectra,
    select_loud_frames,
)

_COPY_COUNT = 200
_SEARCH_SIZES = (14_000, 140_000)
_RNG = np.random.default_rng(0)


def convert_encoding(waveform: Waveform, sample_rate: int, file_format: str, subtype: str | None = None) -> Waveform:
    buffer = io.BytesIO()
    samples = soxr.resample(waveform, SAMPLE_RATE, sample_rate).clip(-1, 1)
    soundfile.write(buffer, samples, sample_rate, subtype, format=file_format)
    buffer.seek(0)
    return resample_waveform(soundfile.read(buffer, dtype="float32")[0], sample_rate)


def pad_with_noise(waveform: Waveform) -> Waveform:
    before, after = (_RNG.normal(0, 0.1 * waveform.std(), size) for size in _RNG.integers(SAMPLE_RATE, size=2))
    return np.concatenate([before, waveform, after], dtype=np.float32)


def trim_ends(waveform: Waveform) -> Waveform:
    start, end = _RNG.integers(len(waveform) // 10, size=2)
    return waveform[start : len(waveform) - end]


_COPY_FUNCTIONS: dict[str, Callable[[Waveform], Waveform]] = {
    "-20 dB": lambda waveform: convert_encoding(0.1 * waveform, SAMPLE_RATE, "WAV"),
    "MP3": lambda waveform: convert_encoding(waveform, 22_050, "MP3"),
    "mu-law at 8 kHz": lambda waveform: convert_encoding(waveform, 8000, "WAV", "ULAW"),
    "GSM": lambda waveform: convert_encoding(waveform, 8000, "WAV", "GSM610"),
    "padded with up to 1 s of noise at each end": pad_with_noise,
    "trimmed by up to 10% at each end": trim_ends,
}


def find_matches(queries: Sequence[Waveform], references: Sequence[Waveform]) -> set[tuple[int, int]]:
    fingerprints = list(map(compute_fingerprint, references))
    matches = set()
    for query_index, candidates in find_candidates(list(map(compute_fingerprint, queries)), fingerprints):
        for _, index, offset in candidates:
            frames = select_loud_frames(fingerprints[index])
            if match_spectra(queries[query_index], offset, frames, compute_spectra(references[index], frames)):
                matches.add((query_index, index))
    return matches


def compute_correlation(first: Waveform, second: Waveform) -> float:
    """Return the peak of the normalized cross-correlation, which is near 1 only for a copy."""
    size = len(first) + len(second)
    correlations = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    return float(np.abs(correlations).max() / np.linalg.norm(first) / np.linalg.norm(second))


def time_search(fingerprints: Sequence[bytes], size: int) -> float:
    """Return the CPU seconds of a search among `size` envelopes: real ones, each stretched and tilted at random."""
    envelopes = []
    for index in _RNG.integers(len(fingerprints), size=size).tolist():
        levels = np.frombuffer(fingerprints[index], np.uint8)
        frames = np.arange(len(levels))
        positions = np.cumsum(np.interp(frames, frames[::10], _RNG.uniform(0.7, 1.3, len(frames[::10]))))
        gains = np.interp(frames, frames[::10], _RNG.uniform(0.7, 1, len(frames[::10])))
        envelopes.append((np.interp(positions, frames, levels) * gains).astype(np.uint8).tobytes())
    start_time = time.process_time()
    list(find_candidates(envelopes[size // 5 :], envelopes[: size // 5]))
    return time.process_time() - start_time


def main(table_paths: Sequence[Path]) -> None:
    waveforms = [
        utterance.read_waveform(path.parent)
        for path in table_paths
        for utterances in read_corpus([path], "audio").values()
        for utterance in utterances
    ]
    pairs = {tuple(sorted(pair)) for pair in find_matches(waveforms, waveforms) if pair[0] != pair[1]}
    false_count = sum(compute_correlation(waveforms[first], waveforms[second]) < 0.99 for first, second in pairs)
    print(f"{len(waveforms)} recordings: {len(pairs)} matched pairs, of which {false_count} are not copies")
    indices = _RNG.choice(len(waveforms), min(_COPY_COUNT, len(waveforms)), replace=False).tolist()
    for name, copy_waveform in _COPY_FUNCTIONS.items():
        matches = find_matches([copy_waveform(waveforms[index]) for index in indices], waveforms)
        print(f"{name}: {len(matches & set(enumerate(indices)))} of {len(indices)} found")
    fingerprints = list(filter(None, map(compute_fingerprint, waveforms)))
    for size in _SEARCH_SIZES:
        print(f"Search among {size:,} fingerprints: {time_search(fingerprints, size):.1f} CPU seconds")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
