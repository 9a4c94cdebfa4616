"""Write the table of a public data set that the docs measure on: python -m benchmarks.public_tables NAME SOURCE TABLE

docs/datasets.md says how to get each SOURCE. The table has absolute paths into it, so no audio is copied.
"""

import csv
import gzip
import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import soundfile

type Row = dict[str, str]

_AN4_VALID_SPEAKERS = ("fjam", "fsrb", "mdcs", "mjda", "mmkw", "msjr")
_COFFEE_SPLITS = 380 * ["train"] + 39 * ["valid"] + 100 * ["test"]
_PROMPT_SPLITS = 4 * ["test"] + 2 * ["valid"] + 14 * ["train"]
_SPELLING_DIRECTORIES = ("digits/", "letters/", "phonetic/")
_MAX_PROMPT_SECONDS = 20


def read_an4(source_directory: Path) -> Iterator[Row]:
    """Yield the official splits, with six training speakers for validation and each word's first pronunciation."""
    entries = map(str.split, (source_directory / "etc/an4.dic").read_text().lower().splitlines())
    lexicon = {word: " ".join(phones) for word, *phones in entries}
    audio_paths = {path.stem: path for path in source_directory.glob("wav/*/*/*")}
    for split in ("train", "test"):
        for line in (source_directory / f"etc/an4_{split}.transcription").read_text().lower().splitlines():
            *words, bracketed_id = (token for token in line.split() if token not in ("<s>", "</s>"))
            audio_path = audio_paths[bracketed_id.strip("()")]
            speaker = audio_path.parent.name
            yield {
                "audio": str(audio_path),
                "split": "valid" if speaker in _AN4_VALID_SPEAKERS else split,
                "speaker": speaker,
                "text": " ".join(words),
                "phones": " ".join(lexicon[word] for word in words),
            }


def read_coffee_orders(source_directory: Path) -> Iterator[Row]:
    """Yield the first 519 clips in the order of their names' hashes. The source has no speaker ids to split by."""
    labels = json.loads((source_directory / "data/label/label.json").read_bytes())
    file_names = sorted(labels, key=lambda file_name: _compute_hash(Path(file_name).stem))
    for file_name, split in zip(file_names, _COFFEE_SPLITS, strict=False):
        audio_path = source_directory / "data/speech/clean" / file_name
        slots = {f"slot.{slot_type}": filler.strip() for slot_type, filler in labels[file_name]["slots"].items()}
        yield {"audio": str(audio_path), "split": split, "intent": labels[file_name]["intent"], **slots}


def read_prompts(language: str, source_directory: Path) -> Iterator[Row]:
    """Yield Asterisk's spoken prompts, split by the hash of their wording. Brackets mark a tone or a remark."""
    [audio_directory] = source_directory.glob(f"usr/share/asterisk/sounds/{language}_*")
    index_path = source_directory / f"usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
    index = gzip.decompress(index_path.read_bytes()).decode()
    for name, text in sorted(dict(re.findall(r"^([\w/-]+): *(\S.*)", index, re.MULTILINE)).items()):
        audio_path = audio_directory / f"{name}.wav"
        if name.startswith(_SPELLING_DIRECTORIES) or re.search(r"[\[(<]", text) or not audio_path.exists():
            continue
        if soundfile.info(audio_path).duration <= _MAX_PROMPT_SECONDS:
            split = _PROMPT_SPLITS[_compute_hash(re.sub(r"\W", "", text.lower())) % len(_PROMPT_SPLITS)]
            yield {"audio": str(audio_path), "split": split, "text": " ".join(text.split())}


def _compute_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest())


READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "an4": read_an4,
    "coffee": read_coffee_orders,
    "english": partial(read_prompts, "en"),
    "french": partial(read_prompts, "fr"),
}


def write_table(name: str, source_directory: Path, table_path: Path) -> None:
    rows = list(READERS[name](source_directory.resolve()))
    with table_path.open("x", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({column: None for row in rows for column in row}))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in READERS:
        sys.exit(f"Usage: python -m benchmarks.public_tables {'|'.join(READERS)} SOURCE TABLE")
    write_table(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
