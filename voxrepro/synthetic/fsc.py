"""A sample in the layout of Fluent Speech Commands. As there, the splits share their phrases and not their voices."""

import csv
import uuid
from itertools import cycle, product
from pathlib import Path

import numpy as np

from voxrepro.config.base import read_yaml
from voxrepro.data.audio import write_audio
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.synthetic.microphone import simulate_recording

_RECORDINGS_PER_PHRASE = {"train": 8, "valid": 1, "test": 2}


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    synthesizer = Synthesizer()
    commands = [
        (phrase.format(object=object_name, location=location), action, object_name, location)
        for action, object_names, locations, phrases in read_yaml(Path(__file__).with_name("fsc_phrases.yaml"))
        for object_name, location, phrase in product(object_names, locations, phrases)
    ]
    listing_directory = output_directory / "data"
    listing_directory.mkdir(parents=True, exist_ok=True)
    for split, repeat_count in _RECORDINGS_PER_PHRASE.items():
        voices = list_voices(split) + (list_voices("more_train") if split == "train" else [])
        repeated_commands = [command for command in commands for _ in range(repeat_count)]
        with (listing_directory / f"{split}_data.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["", "path", "speakerId", "transcription", "action", "object", "location"])
            for index, ((text, *fillers), voice) in enumerate(zip(repeated_commands, cycle(voices))):
                audio_path = f"wavs/speakers/{voice.variant}/{uuid.UUID(bytes=rng.bytes(16))}.wav"
                words_per_minute = int(rng.integers(150, 200))
                pitch = int(rng.integers(35, 65))
                is_headset = rng.random() < 0.5
                speech = synthesizer.synthesize_speech(text, voice, words_per_minute, pitch)
                write_audio(output_directory / audio_path, simulate_recording(speech.waveform, is_headset, rng))
                writer.writerow([index, audio_path, voice.variant, text, *fillers])
