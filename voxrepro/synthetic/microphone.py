"""Simulation of close-talking and far-field recording conditions for synthesized speech."""

from typing import NamedTuple

import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.data.signal_processing import add_noise, apply_reverb
from voxrepro.synthetic.espeak import Synthesizer, Voice
from voxrepro.synthetic.noise import generate_noise
from voxrepro.synthetic.rooms import generate_impulse_response


class SyntheticRecording(NamedTuple):
    """A simulated recording, with the voice and the microphone that were sampled for it."""

    waveform: Waveform
    voice: Voice
    is_headset: bool


def synthesize_recording(
    sentence: str, voices: list[Voice], synthesizer: Synthesizer, rng: np.random.Generator
) -> SyntheticRecording:
    """Return `sentence` in a random one of `voices`, recorded by a headset or a far-field microphone."""
    voice = voices[rng.integers(len(voices))]
    is_headset = rng.random() < 0.5
    words_per_minute = int(rng.integers(165, 200))
    pitch = int(rng.integers(35, 65))
    speech = synthesizer.synthesize_speech(sentence, voice, words_per_minute, pitch)
    return SyntheticRecording(simulate_recording(speech.waveform, is_headset, rng), voice, is_headset)


def simulate_recording(waveform: Waveform, is_headset: bool, rng: np.random.Generator) -> Waveform:
    """Return `waveform` with silence at both ends, background noise, and reverberation unless `is_headset`."""
    waveform = np.pad(0.5 * waveform, rng.integers(SAMPLE_RATE // 50, SAMPLE_RATE // 8, size=2))
    if not is_headset:
        waveform = apply_reverb(waveform, generate_impulse_response(rng.uniform(0.15, 0.35), rng.uniform(6, 12), rng))
    noise = generate_noise(len(waveform), rng)
    snr_db = rng.uniform(35, 45) if is_headset else rng.uniform(20, 30)
    return add_noise(waveform, noise, snr_db)
