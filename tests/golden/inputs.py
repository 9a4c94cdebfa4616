"""The corpus, noise, room responses and pretrained weights of the golden tests. A change here changes every result."""

import csv
import re
import zlib

import numpy as np
import soundfile
from safetensors.numpy import load_file, save_file

SAMPLE_RATE = 16000
# Each utterance is (intent, text with slot annotations). Text recipes drop training sentences that are held out.
UTTERANCES = {
    "train": [
        ("light_on", "turn on the [room : hall] lamp"),
        ("light_on", "turn on the [room : back yard] lamp"),
        ("light_on", "[room : hall] lamp on"),
        ("light_on", "the lamp on now"),
        ("alarm_set", "set the alarm at [time : six]"),
        ("alarm_set", "set the [room : hall] alarm at [time : ten]"),
        ("alarm_set", "alarm at [time : ten]"),
        ("stop", "stop the alarm"),
        ("stop", "stop now"),
        ("stop", "stop"),
    ],
    "valid": [("light_on", "the [room : hall] lamp on"), ("alarm_set", "alarm at [time : six]")],
    "test": [
        ("light_on", "turn the [room : back yard] lamp on"),
        ("alarm_set", "set alarm at [time : ten]"),
        ("stop", "stop alarm"),
    ],
}


def remove_annotations(text):
    return re.sub(r"\[\w+ : ([^]]+)]", r"\1", text)


def create_generator(name):
    """Return a generator seeded by `name`. NumPy guarantees the stream of RandomState across versions."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def synthesize_waveform(text):
    """Return one chord for each word. The noise floor keeps every log-mel band far above rounding error."""
    generator, segments = create_generator(text), []
    for word in text.split():
        times = np.arange(generator.randint(2400, 3200)) / SAMPLE_RATE
        frequencies = create_generator(word).uniform(200, 3500, size=(3, 1))
        segments.append(0.1 * np.hanning(len(times)) * np.sin(2 * np.pi * frequencies * times).sum(axis=0))
    waveform = np.pad(np.concatenate(segments), 1200)
    return waveform + generator.normal(0, 0.01, len(waveform))


def write_waveform(path, waveform):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.round(waveform * 32767).astype(np.int16), SAMPLE_RATE)


def write_corpus(directory):
    """Write `corpus.csv`, with the columns of every task, its `clips/`, and `noise/` and `rooms/` for augmentation."""
    rows = [("audio", "split", "intent", "text", "phones")]
    for split, utterances in UTTERANCES.items():
        for index, (intent, annotated_text) in enumerate(utterances):
            text, audio_path = remove_annotations(annotated_text), f"clips/{split}{index}.wav"
            write_waveform(directory / audio_path, synthesize_waveform(text))
            phones = " ".join(letter for word in text.split() for letter in word[:2])
            rows.append((audio_path, split, intent, annotated_text, phones))
    with (directory / "corpus.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    for index in range(2):
        generator = create_generator(f"augmentation{index}")
        noise = np.convolve(generator.normal(0, 0.05, 2 * SAMPLE_RATE), np.ones(1 + 2 * index))
        write_waveform(directory / f"noise/{index}.wav", noise)
        reflections = generator.normal(0, 0.05, 2000) * np.exp(-np.arange(2000) / (200 + 200 * index))
        write_waveform(directory / f"rooms/{index}.wav", np.concatenate([[0.9], reflections]))


def overwrite_pretrained_weights(directory):
    """Make the weights of each model in `directory` independent of how transformers initializes them."""
    for path in directory.glob("*/model.safetensors"):
        weights = {name: generate_weight(name, weight.shape) for name, weight in load_file(path).items()}
        save_file(weights, path, {"format": "pt"})


def generate_weight(name, shape):
    is_norm_scale = len(shape) == 1 and name.endswith("weight")
    standard_deviation = 0.1 if len(shape) == 1 else np.prod(shape[1:]) ** -0.5
    return create_generator(name).normal(float(is_norm_scale), standard_deviation, shape).astype(np.float32)
