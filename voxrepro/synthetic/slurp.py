"""A sample of home-assistant commands in SLURP's layout. No voice and no sentence is in two splits."""

import json
from dataclasses import dataclass
from itertools import count, cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from voxrepro.config.base import read_yaml
from voxrepro.data.audio import write_audio
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.synthetic.microphone import synthesize_recording


@dataclass(frozen=True)
class _Listing:
    file_name: str
    audio_directory: str
    split: str
    sentences_per_intent: int
    voice_group: str


_LISTINGS = (
    _Listing("train.jsonl", "slurp_real", "train", 25, "train"),
    _Listing("train_synthetic.jsonl", "slurp_synth", "train", 5, "more_train"),
    _Listing("devel.jsonl", "slurp_real", "valid", 5, "valid"),
    _Listing("test.jsonl", "slurp_real", "test", 8, "test"),
)
# A pattern's expansions are assigned round-robin in this order, so a pattern with no slots is only in training.
_SPLIT_CYCLE = ("train", "train", "test", "valid", "train", "train")

# A sentence as spans of words, each with its slot type or None.
_Sentence = tuple[tuple[str | None, str], ...]


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    templates = read_yaml(Path(__file__).with_name("slurp_sentences.yaml"))
    expansions_by_intent = {
        intent: [_expand_pattern(pattern, templates["slots"], rng) for pattern in patterns]
        for intent, patterns in templates["intents"].items()
    }
    synthesizer = Synthesizer()
    slurp_ids = count(1)
    for listing in _LISTINGS:
        records = []
        for intent, pattern_expansions in expansions_by_intent.items():
            # Round-robin over the patterns, and within a pattern over its expansions in this split.
            split_expansions = [expansions[listing.split] for expansions in pattern_expansions]
            sentence_iterators = [cycle(sentences) for sentences in split_expansions if sentences]
            for sentence_iterator in islice(cycle(sentence_iterators), listing.sentences_per_intent):
                opening = str(rng.choice(templates["openings"]))
                closing = str(rng.choice(templates["closings"]))
                sentence = ((None, opening), *next(sentence_iterator), (None, closing))
                records.append(_build_record(next(slurp_ids), intent, sentence))
        _add_recordings(records, listing, output_directory, synthesizer, rng)
        (output_directory / listing.file_name).write_text("".join(json.dumps(record) + "\n" for record in records))


def _expand_pattern(
    pattern: str, fillers_by_slot: dict[str, list[str]], rng: np.random.Generator
) -> dict[str, list[_Sentence]]:
    """Return the sentences for every combination of slot fillers, randomly partitioned by split."""
    alternatives = [
        [(word[1:-1], filler) for filler in fillers_by_slot[word[1:-1]]] if word.startswith("{") else [(None, word)]
        for word in pattern.split()
    ]
    sentences: list[_Sentence] = list(product(*alternatives))
    sentences_by_split: dict[str, list[_Sentence]] = {split: [] for split in _SPLIT_CYCLE}
    for split, index in zip(cycle(_SPLIT_CYCLE), rng.permutation(len(sentences))):
        sentences_by_split[split].append(sentences[index])
    return sentences_by_split


def _add_recordings(
    records: list[dict[str, Any]],
    listing: _Listing,
    output_directory: Path,
    synthesizer: Synthesizer,
    rng: np.random.Generator,
) -> None:
    """Write one recording of each record, and set the record's `recordings`."""
    voices = list_voices(listing.voice_group)
    for record in records:
        waveform, voice, is_headset = synthesize_recording(record["sentence"], voices, synthesizer, rng)
        file_name = f"audio-{record['slurp_id']:04d}-{voice.variant}{'-headset' if is_headset else ''}.flac"
        write_audio(output_directory / listing.audio_directory / file_name, waveform)
        record["recordings"] = [{"file": file_name, "wer": 0.0, "ent_wer": 0.0, "status": "correct"}]


def _build_record(slurp_id: int, intent: str, sentence: _Sentence) -> dict[str, Any]:
    words: list[str] = []
    entities = []
    for slot, text in sentence:
        start_index = len(words)
        words += text.split()
        if slot:
            entities.append({"span": list(range(start_index, len(words))), "type": slot})
    scenario, action = intent.split("_", 1)
    return {
        "slurp_id": slurp_id,
        "sentence": " ".join(words),
        "sentence_annotation": " ".join(f"[{slot} : {text}]" if slot else text for slot, text in sentence if text),
        "intent": intent,
        "action": action,
        "tokens": [{"surface": word, "id": index} for index, word in enumerate(words)],
        "scenario": scenario,
        "entities": entities,
    }
