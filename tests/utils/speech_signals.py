"""Generated signals with the structure of speech, and copies of them as other tools would save them."""

import io

import numpy as np
import soundfile
import soxr

from tests.utils.audio import generate_white_noise


def generate_syllables(seed, pitch=120, syllable_count=6):
    """Return harmonic syllables whose timing and levels depend on `seed` alone."""
    rng = np.random.default_rng(seed)
    syllables = [np.zeros(1600)]
    for _ in range(syllable_count):
        sample_count = rng.integers(1600, 4000)
        phase = 2 * np.pi * np.cumsum(pitch * np.linspace(*rng.uniform(0.8, 1.2, 2), sample_count)) / 16000
        harmonics = sum(np.sin(index * phase) for index in range(1, 13)) / 20
        syllables += [harmonics * np.hanning(sample_count) * rng.uniform(0.4, 1), np.zeros(rng.integers(1200))]
    waveform = np.concatenate([*syllables, np.zeros(1600)]).astype(np.float32)
    return waveform + 0.01 * generate_white_noise(len(waveform) / 16000, seed)


def convert_encoding(waveform, sample_rate, file_format, subtype=None):
    buffer = io.BytesIO()
    soundfile.write(buffer, soxr.resample(waveform, 16000, sample_rate), sample_rate, subtype, format=file_format)
    buffer.seek(0)
    return soxr.resample(soundfile.read(buffer, dtype="float32")[0], sample_rate, 16000)


COPY_FUNCTIONS = {
    "gain": lambda waveform: 0.1 * waveform,
    "mp3": lambda waveform: convert_encoding(waveform, 44100, "MP3"),
    "telephone": lambda waveform: convert_encoding(waveform, 8000, "WAV", "ULAW"),
    "padding": lambda waveform: np.pad(waveform, (7777, 16000)),
    "trimming": lambda waveform: waveform[len(waveform) // 13 : -len(waveform) // 11],
}
