"""Synthesize SLURP's real sentences: python -m benchmarks.spoken_slurp SLURP_DIRECTORY OUTPUT_DIRECTORY

Each sentence gets one recording from the synthesizer of the sample corpora, and no voice is in two splits. The speech
is synthetic, so no score on it is a result on SLURP.
"""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from voxrepro.data.audio import write_audio
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.synthetic.microphone import synthesize_recording

# Each split's annotation file and sentence stride. Validation is subsampled, since every epoch decodes it.
_SPLIT_SOURCES = {"train": ("train.jsonl", 1), "valid": ("devel.jsonl", 4), "test": ("test.jsonl", 1)}


def main(slurp_directory: Path, output_directory: Path) -> None:
    synthesizer = Synthesizer()
    rng = np.random.default_rng(0)
    rows = [["audio", "split", "speaker", "intent", "text"]]
    for split, (filename, stride) in _SPLIT_SOURCES.items():
        voices = list_voices(split) + (list_voices("more_train") if split == "train" else [])
        lines = (slurp_directory / filename).read_bytes().splitlines()[::stride]
        for index, record in enumerate(map(json.loads, lines)):
            waveform, voice, _ = synthesize_recording(record["sentence"], voices, synthesizer, rng)
            audio_path = f"{split}/{index}.flac"
            write_audio(output_directory / audio_path, waveform)
            intent = f"{record['scenario']}_{record['action']}"
            rows.append([audio_path, split, voice.variant, intent, _annotate_slots(record)])
    with (output_directory / "generated_speech.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _annotate_slots(record: dict[str, Any]) -> str:
    """Return the record's lowercased tokens as a sentence, with each entity written as `[type : filler]`."""
    tokens = [token["surface"].lower() for token in record["tokens"]]
    for entity in record["entities"]:
        span = entity["span"]
        tokens[span[0]] = f"[{entity['type']} : {tokens[span[0]]}"
        tokens[span[-1]] += "]"
    return " ".join(tokens)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
