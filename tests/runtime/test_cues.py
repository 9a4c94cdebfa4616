"""The splitting of a transcript into subtitle cues."""

import random
from itertools import pairwise

import numpy as np
import pytest

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.runtime.cues import build_cues


def generate_tones(spans, seconds):
    waveform = 0.001 * generate_white_noise(seconds)
    for start, end in spans:
        waveform[start * SAMPLE_RATE : end * SAMPLE_RATE] += generate_sine_wave(440, end - start)
    return waveform


def test_cues_follow_the_sentences_and_exclude_the_pauses():
    sentences = ["Please hold the line.", "Your call is important, and will be answered.", "Thank you for waiting."]
    spans = [(2, 4), (7, 11), (14, 17)]
    cues = build_cues(" ".join(sentences), generate_tones(spans, 20), offset_seconds=100)
    assert [cue.text.replace("\n", " ") for cue in cues] == sentences
    np.testing.assert_allclose([cue[:2] for cue in cues], 100 + np.array(spans), atol=0.2)


def test_empty_transcript_has_no_cues():
    assert build_cues(" ", generate_white_noise(1)) == []


@pytest.mark.parametrize("seed", range(20))
def test_cues_keep_the_text_and_are_ordered_and_within_the_limits(seed):
    generator = random.Random(seed)
    words, line_length = generator.choice([(["a ", "word, ", "ça ? ", "x" * 50 + " "], 42), (["你", "好。", "ok"], 21)])
    text = "".join(generator.choices(words, k=generator.choice([10, 30, 120])))
    seconds = generator.choice([0.1, 3, 30])
    waveform = generate_tones([(0, 1), (2, 3)] if seconds > 1 else [], seconds) * generator.choice([0, 1, 1])
    cues = build_cues(text, waveform)
    assert "".join(word for cue in cues for word in cue.text.split()) == "".join(text.split())
    assert all(0 <= cue.start <= cue.end <= min(seconds, cue.start + 7.001) for cue in cues)
    assert all(first.end <= second.start for first, second in pairwise(cues))
    assert all(cue.text.count("\n") <= 1 for cue in cues)
    assert max(len(line) for cue in cues for line in cue.text.splitlines()) <= line_length
