"""Synthetic room impulse responses: a direct-path impulse, then a tail of exponentially decaying noise."""

from pathlib import Path

import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, Waveform, write_audio

_RESPONSE_COUNT = 24
_RT60_DECAY = np.log(1000)  # 60 dB, as the natural logarithm of an amplitude ratio


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(2)
    for index in range(_RESPONSE_COUNT):
        impulse_response = generate_impulse_response(rng.uniform(0.15, 0.6), rng.uniform(-3, 10), rng)
        write_audio(output_directory / f"room-{index:02d}.flac", impulse_response)


def generate_impulse_response(rt60_seconds: float, drr_db: float, rng: np.random.Generator) -> Waveform:
    """Return an impulse response of length `rt60_seconds`, with a direct-to-reverberant energy ratio of `drr_db`."""
    times = np.arange(round(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.standard_normal(len(times)) * np.exp(-_RT60_DECAY * times / rt60_seconds)
    response *= 10 ** (-drr_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return np.asarray(0.9 * response, np.float32)
