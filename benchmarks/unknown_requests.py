"""Measure how well a text model's confidence separates known from unknown requests, on SLURP's sentences.

python -m benchmarks.unknown_requests write SLURP_DIRECTORY CORPUS_DIRECTORY FOLD
    writes the corpus without every fourth scenario, in alphabetical order from FOLD (0 to 3)
python -m benchmarks.unknown_requests measure SLURP_DIRECTORY CORPUS_DIRECTORY MODEL
    scores a model that was trained on that corpus, on all of SLURP's development and test sentences
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import voxrepro
from benchmarks.confidence import compute_auroc, compute_calibration_error
from benchmarks.matching import matches_reference
from voxrepro.corpora import slurp

_FOLD_COUNT = 4


def read_records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_corpus(slurp_directory: Path, corpus_directory: Path, fold: int) -> None:
    scenarios = sorted({record["scenario"] for record in read_records(slurp_directory / "train.jsonl")})
    unknown_scenarios = scenarios[fold::_FOLD_COUNT]
    corpus_directory.mkdir(parents=True, exist_ok=True)
    for name in ("train.jsonl", "devel.jsonl", "test.jsonl"):
        records = (each for each in read_records(slurp_directory / name) if each["scenario"] not in unknown_scenarios)
        (corpus_directory / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    print("Omitted:", *unknown_scenarios)


def measure_model(slurp_directory: Path, corpus_directory: Path, model_directory: Path) -> None:
    model = voxrepro.load(model_directory)
    all_splits = slurp.read_splits(slurp_directory, "text")
    known_splits = slurp.read_splits(corpus_directory, "text")
    for split in ("valid", "test"):
        references = known_splits[split]
        known_ids = {utterance.id for utterance in references}
        known = model.predict_texts(utterance.text for utterance in references)
        unknown = model.predict_texts(each.text for each in all_splits[split] if each.id not in known_ids)
        pairs = list(zip(known, references, strict=True))
        print(f"{split}: {len(known)} known and {len(unknown)} unknown requests")
        labels = {
            "confidence": [matches_reference(prediction, reference.semantics) for prediction, reference in pairs],
            "intent_confidence": [prediction["intent"] == reference.intent for prediction, reference in pairs],
        }
        for key in filter(known[0].__contains__, labels):
            confidences, unknown_confidences = (np.array([each[key] for each in group]) for group in (known, unknown))
            print(
                f"  {key}: known against unknown AUROC {compute_auroc(confidences, unknown_confidences):.3f}, "
                f"{np.mean(confidences < 0.5):.0%} and {np.mean(unknown_confidences < 0.5):.0%} below 0.5; "
                f"{describe_calibration(confidences, np.array(labels[key]))}"
            )
        slots = [
            (entity["confidence"], (entity["type"], entity["filler"]) in reference.entities)
            for prediction, reference in pairs
            for entity in prediction["entities"]
            if "confidence" in entity
        ]
        if slots:
            print(f"  slots: {describe_calibration(*map(np.array, zip(*slots, strict=True)))}")


def describe_calibration(confidences: np.ndarray, is_correct: np.ndarray) -> str:
    auroc = compute_auroc(confidences[is_correct], confidences[~is_correct])
    error = compute_calibration_error(confidences, is_correct)
    return f"{is_correct.mean():.0%} correct, correct against incorrect AUROC {auroc:.3f}, ECE {error:.3f}"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", slurp_path, corpus_path, fold]:
            write_corpus(Path(slurp_path), Path(corpus_path), int(fold))
        case ["measure", *paths] if len(paths) == 3:
            measure_model(*map(Path, paths))
        case _:
            sys.exit(__doc__)
