"""Synthetic orders in which each word carries a faint marker tone, and a recognizer that reads those tones."""

from functools import cache

import numpy as np

from tests.utils.audio import generate_sine_wave
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import Predictor
from voxrepro.runtime.results import Hypothesis, RecognitionResult
from voxrepro.synthetic.espeak import Synthesizer, Voice

SLOT_TYPES = {"small": "size", "large": "size", "mocha": "drink", "latte": "drink", "milk": "extra", "honey": "extra"}
WORDS = [*SLOT_TYPES, "bring", "me", "another", "warm", "hello"]
_FRAME_LENGTH = 320
_MARKER_BINS = 52 + 2 * np.arange(len(WORDS))  # from 2.6 to 3.6 kHz, which survives resampling to 8 kHz
_MARKER_GAIN = 0.05
_WORD_LENGTH = 7200


@cache
def _synthesize_words():
    synthesizer = Synthesizer()
    waveforms = {}
    for index, word in enumerate(WORDS):
        speech = synthesizer.synthesize_speech(f"{word} now", Voice("en-us", "m1"), 150, 50).waveform[:_WORD_LENGTH]
        spectrum = np.fft.rfft(speech)
        spectrum[np.abs(np.fft.rfftfreq(len(speech), 1 / 16000) - 3100) < 650] = 0  # the band of the markers
        marker = generate_sine_wave(50 * _MARKER_BINS[index], len(speech) / 16000)
        waveforms[word] = np.fft.irfft(spectrum).astype(np.float32) + _MARKER_GAIN * marker
    return waveforms


def synthesize_script(*items):
    """Return the waveform of `items`, each a sentence or a pause in seconds, and each sentence's (start, end) time."""
    parts = [
        np.concatenate([_synthesize_words()[word] for word in item.split()])
        if isinstance(item, str)
        else np.zeros(round(item * 16000), np.float32)
        for item in items
    ]
    ends = np.cumsum([len(part) for part in parts]) / 16000
    times = [(end - len(part) / 16000, end) for item, part, end in zip(items, parts, ends, strict=True)]
    return np.concatenate(parts), [time for item, time in zip(items, times, strict=True) if isinstance(item, str)]


def list_fillers(predictions):
    return [" ".join(entity["filler"] for entity in prediction["entities"]) for prediction in predictions]


class MarkerRecognizer:
    """A backend with the faults of a trained model: it merges two orders, and invents a drink, both confidently."""

    takes_text = False
    device = "cpu"
    conditioner = None
    max_training_seconds = 4.0

    def __init__(self, is_transcriber):
        self.is_transcriber = is_transcriber
        self.decoded_seconds = 0.0

    def recognize_waveforms(self, waveforms, nbest=1):
        self.decoded_seconds += sum(map(len, waveforms)) / 16000
        return [[self._recognize_words(_detect_words(waveform))] for waveform in waveforms]

    def _recognize_words(self, words):
        slot_words = [word for word in words if word in SLOT_TYPES]
        fillers = {SLOT_TYPES[word]: word for word in slot_words}
        confidence = 0.99 if len(fillers) == len(slot_words) else 0.9
        if "drink" not in fillers:
            confidence = 0.8 if fillers else 0.05
        entities = tuple(Entity(*item) for item in (fillers | {"drink": fillers.get("drink", "tea")}).items())
        output = " ".join(words) if self.is_transcriber else Semantics("order", entities)
        return RecognitionResult(output, Hypothesis([], 1 - 1 / confidence, capped=False))


def _detect_words(waveform):
    """Return the words that are at least half inside `waveform`."""
    frames = waveform[: len(waveform) // _FRAME_LENGTH * _FRAME_LENGTH].reshape(-1, _FRAME_LENGTH)
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(_FRAME_LENGTH)))[:, _MARKER_BINS]
    is_marked = magnitudes.max(axis=1) > 5 * np.median(magnitudes, axis=1) + 1e-6
    labels = np.where(is_marked, magnitudes.argmax(axis=1), -1)
    runs = np.split(labels, np.flatnonzero(np.diff(labels)) + 1)
    return [WORDS[run[0]] for run in runs if len(run) > _WORD_LENGTH / _FRAME_LENGTH / 2 and run[0] >= 0]


def build_marker_predictor(is_transcriber=False):
    return Predictor(MarkerRecognizer(is_transcriber), Calibration())
