"""Generated waveforms."""

import numpy as np
import torch

from voxrepro.nn.core.padded import pad_sequences


def generate_sine_wave(hertz, seconds, rate=16000):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def generate_white_noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * 16000)).astype(np.float32)


def pad_waveforms(*waveforms):
    return pad_sequences([torch.from_numpy(waveform) for waveform in waveforms])


def generate_noise_burst(seconds, seed=0):
    """Return noise with a rising and falling level. A transcriber gives no words for steady noise."""
    noise = generate_white_noise(seconds, seed)
    return noise * np.hanning(len(noise)).astype(noise.dtype)
