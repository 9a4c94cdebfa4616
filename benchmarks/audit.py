"""Measure how many corrupted labels `voxrepro audit` finds: python -m benchmarks.audit CORPUS CORRUPTION

It corrupts 5% of the labels of every split, audits that copy in a temporary workspace with a quick preset, and prints
the fraction of the corrupted labels that is in the top 5% of the list.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from voxrepro.corpora.reading import detect_input_type, read_corpus
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.data.slot_spans import locate_slots

_CORRUPTED_FRACTION = 0.05
_RECIPE = "audited"


def replace_intent(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    return replace(utterance, intent=rng.choice(sorted({other.intent for other in corpus})))


def replace_action(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    """Choose an intent with the same first word, such as alarm_query for alarm_set."""
    scenario = utterance.intent.partition("_")[0]
    return replace_intent(utterance, [other for other in corpus if other.intent.startswith(scenario)], rng)


def replace_slot_type(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    slot_type = rng.choice(sorted({entity.type for other in corpus for entity in other.entities}))
    first_entities = [entity._replace(type=slot_type) for entity in utterance.entities[:1]]
    return replace(utterance, entities=(*first_entities, *utterance.entities[1:]))


def drop_slot(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    return replace(utterance, entities=utterance.entities[1:])


def replace_transcript(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    return replace(utterance, text=rng.choice(corpus).text)


def replace_word(utterance: Utterance, corpus: Sequence[Utterance], rng: random.Random) -> Utterance:
    words = utterance.text.split()
    words[rng.randrange(len(words))] = rng.choice(rng.choice(corpus).text.split())
    return replace(utterance, text=" ".join(words))


type Corruption = Callable[[Utterance, Sequence[Utterance], random.Random], Utterance]

CORRUPTIONS: dict[str, Corruption] = {
    "intent": replace_intent,
    "action": replace_action,
    "slot_type": replace_slot_type,
    "missing_slot": drop_slot,
    "transcript": replace_transcript,
    "word": replace_word,
}


def sample_corruptions(splits: Splits, corruption: Corruption, rng: random.Random) -> dict[str, Utterance]:
    """Return the corrupted utterances by id. One that `corruption` leaves unchanged does not count."""
    corpus = [utterance for utterances in splits.values() for utterance in utterances]
    corrupted: dict[str, Utterance] = {}
    for utterance in rng.sample(corpus, len(corpus)):
        if len(corrupted) >= _CORRUPTED_FRACTION * len(corpus):
            break
        if (changed_utterance := corruption(utterance, corpus, rng)) != utterance:
            corrupted[utterance.id] = changed_utterance
    return corrupted


def format_markup(utterance: Utterance) -> str:
    text = utterance.text
    entities = [entity for entity in locate_slots(text, utterance.entities) if entity.start is not None]
    for slot_type, _, start, end in sorted(entities, key=lambda entity: entity.start or 0, reverse=True):
        text = f"{text[:start]}[{slot_type} : {text[start:end]}]{text[end:]}"
    return text


def write_table(path: Path, splits: Splits, corrupted: dict[str, Utterance], audio_directory: Path) -> None:
    rows = []
    for split, utterances in splits.items():
        for utterance in (corrupted.get(original.id, original) for original in utterances):
            row = {"id": utterance.id, "split": split, "text": format_markup(utterance)}
            row |= {"audio": str(audio_directory / utterance.audio)} if utterance.audio else {}
            rows.append(row | ({"intent": utterance.intent} if utterance.intent else {}))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def run_audit(table_path: Path, recipe_name: str, epoch_count: int | None) -> list[dict[str, str]]:
    """Run the pipeline up to the audit stage, in a new workspace beside `table_path`, and return the list."""
    root = table_path.with_name("workspace")

    def run_module(*arguments: str, stdout: int | None = sys.stderr.fileno()) -> bytes:
        return subprocess.run([sys.executable, "-m", *arguments], cwd=root, stdout=stdout, check=True).stdout

    root.mkdir()
    run_module("voxrepro", "init", ".")
    run_module("voxrepro", "add", _RECIPE, "--like", recipe_name, "--corpus", str(table_path), "--preset", "quick")
    if epoch_count:
        params_path = root / "params.yaml"
        params_path.write_text(params_path.read_text().replace("epochs: null", f"epochs: {epoch_count}"))
    run_module("dvc", "repro", f"pipelines/{_RECIPE}/dvc.yaml:audit")
    return list(json.loads(run_module("voxrepro", "audit", _RECIPE, "--json", stdout=subprocess.PIPE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("corruption", choices=CORRUPTIONS)
    parser.add_argument("--like", help="The default is slurp_nlu for text, and swbd_crdnn for audio.")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--train-rows", type=int, help="Use a random subset of the training split.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    corpus_path = arguments.corpus.resolve()
    input_type = detect_input_type([corpus_path], {}, None)
    splits = read_corpus([corpus_path], input_type)
    rng = random.Random(arguments.seed)
    if row_count := arguments.train_rows:
        fraction = row_count / len(splits["train"])
        splits = {split: rng.sample(rows, round(fraction * len(rows))) for split, rows in splits.items()}
    corrupted = sample_corruptions(splits, CORRUPTIONS[arguments.corruption], rng)
    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory, "corrupted.csv")
        write_table(table_path, splits, corrupted, get_audio_directory(corpus_path))
        recipe_name = arguments.like or {"text": "slurp_nlu", "audio": "swbd_crdnn"}[input_type]
        findings = run_audit(table_path, recipe_name, arguments.epochs)
    top_ids = {finding["id"] for finding in findings[: len(corrupted)]}
    for name, utterances in {"all": list(corrupted.values()), **splits}.items():
        ids = {utterance.id for utterance in utterances} & corrupted.keys()
        print(f"{name:5}  {len(ids & top_ids)} of {len(ids)}  {len(ids & top_ids) / max(len(ids), 1):.1%}")


if __name__ == "__main__":
    main()
