"""Synthetic background noise: colored noise, with optional harmonic hum and amplitude modulation."""

from pathlib import Path

import numpy as np
from scipy import fft

from voxrepro.data.audio import SAMPLE_RATE, Waveform, write_audio
from voxrepro.data.signal_processing import compute_rms

_CLIP_COUNT = 24
_CLIP_SECONDS = 10


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(1)
    for index in range(_CLIP_COUNT):
        write_audio(output_directory / f"noise-{index:02d}.flac", generate_noise(_CLIP_SECONDS * SAMPLE_RATE, rng))


def generate_noise(sample_count: int, rng: np.random.Generator) -> Waveform:
    """Return noise with an RMS of 0.05, and a random spectral slope between white and brown."""
    times = np.arange(sample_count) / SAMPLE_RATE
    fft_size = fft.next_fast_len(sample_count, real=True)
    spectral_tilt = np.maximum(fft.rfftfreq(fft_size, 1 / SAMPLE_RATE), 50) ** -rng.uniform(0, 1)
    noise = fft.irfft(fft.rfft(rng.standard_normal(fft_size)) * spectral_tilt, fft_size)[:sample_count]
    if rng.random() < 0.3:
        fundamental_hz = rng.uniform(50, 240)
        noise += sum(
            noise.std() / harmonic * np.sin(2 * np.pi * harmonic * fundamental_hz * times) for harmonic in range(1, 6)
        )
    if rng.random() < 0.5:
        envelope_times = np.linspace(0, times[-1], 2 + int(times[-1] * rng.uniform(1, 8)))
        noise *= np.interp(times, envelope_times, rng.random(len(envelope_times)) ** 2)
    return np.asarray(0.05 * noise / compute_rms(noise), np.float32)
