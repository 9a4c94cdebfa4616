"""Synthetic utterances with the durations of a real corpus. Their audio is white noise and their words are random."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.synthetic import generate_sample


class CorpusStats(NamedTuple):
    """The approximate size, duration distribution and speaking rate of a real corpus."""

    epoch_utterance_count: int
    mean_seconds: float
    log_seconds_std: float
    max_seconds: float
    words_per_second: float


CORPUS_STATS = {
    "slurp": CorpusStats(120_000, 3.0, 0.45, 15, 2.3),
    "timit": CorpusStats(3_700, 3.1, 0.28, 8, 2.6),
    "switchboard": CorpusStats(190_000, 4.2, 0.75, 16, 2.8),
}
PHONE_COUNT = 39
_PHONES_PER_SECOND = 12
_RECORDING_FILE = "recording.wav"
_LETTERS = list("eeeettaaooiinnssrrhldcumfpgwybvk")


def write_audio_files(data_directory: Path) -> None:
    """Write the recording that every utterance is a prefix of, and the noise and room impulse responses."""
    waveform = np.random.default_rng(0).normal(0, 0.1, 20 * SAMPLE_RATE).astype(np.float32)
    write_audio(data_directory / _RECORDING_FILE, waveform)
    for format_name in ("noise", "rooms"):
        generate_sample(format_name, data_directory / format_name)


@cache
def generate_utterances(corpus_name: str, utterance_count: int) -> list[Utterance]:
    """Return utterances with log-normal durations and Zipf-distributed words. Each one's `id` is its index."""
    rng = np.random.default_rng(0)
    stats = CORPUS_STATS[corpus_name]

    def generate_words(word_count: int, min_length: int, max_length: int) -> list[str]:
        return ["".join(rng.choice(_LETTERS, rng.integers(min_length, max_length + 1))) for _ in range(word_count)]

    vocabulary = np.array(generate_words(5000, 2, 7))
    slot_types = generate_words(55, 4, 12)
    intents = [f"{scenario}_{action}" for scenario in generate_words(18, 4, 9) for action in generate_words(3, 3, 8)]
    zipf_weights = 1 / np.arange(3, len(vocabulary) + 3)
    word_probabilities = zipf_weights / zipf_weights.sum()
    log_seconds_mean = np.log(stats.mean_seconds) - stats.log_seconds_std**2 / 2
    durations = rng.lognormal(log_seconds_mean, stats.log_seconds_std, utterance_count).clip(0.5, stats.max_seconds)
    utterances = []
    for index, duration in enumerate(durations):
        seconds = round(float(duration), 2)
        words = rng.choice(vocabulary, max(round(seconds * stats.words_per_second), 1), p=word_probabilities)
        entity_count = min(rng.poisson(1), len(words) // 2)
        fillers = [words[start : start + rng.integers(1, 3)] for start in range(0, 2 * entity_count, 2)]
        phone_ids = rng.integers(PHONE_COUNT, size=round(seconds * _PHONES_PER_SECOND))
        utterance = Utterance(
            str(index),
            _RECORDING_FILE,
            end=seconds,
            seconds=seconds,
            text=" ".join(words),
            entities=tuple(Entity(str(rng.choice(slot_types)), " ".join(filler)) for filler in fillers),
            intent=str(rng.choice(intents)),
            phones=" ".join(map(str, phone_ids)),
        )
        utterances.append(utterance)
    return utterances
