"""Generated inputs for which every prediction is wrong, as negative examples for the calibration."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.data.text_normalization import split_words

_TEXT_COUNT = 200
_MAX_WORD_COUNT = 30
_MAX_REAL_WORD_FRACTION = 0.5
_NOISE_COUNT = 30


def generate_nonsense_texts(texts: Sequence[str]) -> list[str]:
    """Return sentences of `texts`, or their beginnings, with most words replaced by random characters.

    The words that stay are the most frequent in `texts`, as an unrelated sentence shares its function words with them.
    """
    rng = np.random.default_rng(0)
    sentences = [split_words(text)[:_MAX_WORD_COUNT] for text in texts]
    word_counts = Counter(word for sentence in sentences for word in sentence)
    characters = np.array(list("".join(word_counts)))
    nonsense_texts = []
    for sentence_index in rng.integers(len(sentences), size=_TEXT_COUNT):
        words = sentences[sentence_index]
        words = words[: rng.integers(1, 2 * len(words))]
        kept_count = rng.integers(int(_MAX_REAL_WORD_FRACTION * len(words)), endpoint=True)
        kept_indices = np.argsort([-word_counts[word] for word in words], kind="stable")[:kept_count]
        nonsense_words = (
            word if index in kept_indices else "".join(rng.choice(characters, min(len(word), 8) + 1))
            for index, word in enumerate(words)
        )
        nonsense_texts.append(" ".join(nonsense_words))
    return nonsense_texts


def generate_non_speech() -> list[Waveform]:
    """Return digital silence, and colored noise that is steady or modulated, up to isolated bursts."""
    rng = np.random.default_rng(0)
    waveforms = [np.zeros(SAMPLE_RATE, np.float32)] * 2
    for index in range(_NOISE_COUNT):
        sample_count = SAMPLE_RATE // 4 * int(rng.integers(2, 16))
        spectrum = np.fft.rfft(rng.standard_normal(sample_count))
        gains_db = np.linspace(0, -rng.uniform(0, 50), 12) + rng.normal(0, 5, 12)
        spectrum *= _interpolate_gains(gains_db, len(spectrum))
        envelope_db = rng.normal(0, 8 * (index % 3), 2 + sample_count * int(rng.integers(1, 15)) // SAMPLE_RATE)
        noise = np.fft.irfft(spectrum) * _interpolate_gains(envelope_db, sample_count)
        waveforms.append((0.05 * noise / noise.std()).astype(np.float32))
    return waveforms


def _interpolate_gains(gains_db: np.ndarray, length: int) -> np.ndarray:
    """Return `length` amplitude factors that pass through the evenly spaced `gains_db`."""
    positions = np.linspace(0, len(gains_db) - 1, length)
    return np.asarray(10 ** (np.interp(positions, range(len(gains_db)), gains_db) / 20))
