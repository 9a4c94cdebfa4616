"""Fluent Speech Commands: a CSV file for each split, in data/ or a subdirectory of it, and the directory wavs."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.file_discovery import find_paths
from voxrepro.corpora.layouts.discovery import read_head
from voxrepro.corpora.table_reader import read_table_rows
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.semantics import Entity
from voxrepro.utils.errors import UserError

_SLOT_TYPES = ("action", "object", "location")
_SEARCH_DIRECTORIES = (".", "data", "fluent_speech_commands_dataset/data")
_TRAIN_FILE = "train_data.csv"
_VALID_FILE = "valid_data.csv"
_TEST_FILE = "test_data.csv"


def matches_format(corpus_path: Path) -> bool:
    # A widespread copy of TIMIT also has a train_data.csv and a test_data.csv, so those do not identify the format.
    # A user's own valid_data.csv has other columns.
    heads = [read_head(path).strip().lower() for path in find_paths(corpus_path, _SEARCH_DIRECTORIES, _VALID_FILE)]
    has_listing = any(not head or all(name in head.splitlines()[0] for name in _SLOT_TYPES) for head in heads)
    return has_listing or (corpus_path / "wavs/speakers").is_dir()


def read_splits(corpus_path: Path, input_type: InputType = "audio") -> Splits:
    listing_directory = _find_listing_directory(corpus_path)
    audio_prefix = Path(os.path.relpath(_find_release_root(listing_directory), corpus_path.resolve()))
    test_utterances = _read_test_listings(listing_directory, audio_prefix)
    return {
        "train": _read_listing(listing_directory / _TRAIN_FILE, audio_prefix),
        "valid": _read_listing(listing_directory / _VALID_FILE, audio_prefix),
        "test": test_utterances,
    }


def list_files(corpus_path: Path) -> list[Path]:
    listing_directory = _find_listing_directory(corpus_path)
    return [*listing_directory.glob("*.csv"), *_find_release_root(listing_directory).glob("wavs/speakers/*")]


def _find_listing_directory(corpus_path: Path) -> Path:
    if listing_paths := find_paths(corpus_path, _SEARCH_DIRECTORIES, _TRAIN_FILE):
        return listing_paths[0].parent
    raise UserError(
        f"{corpus_path} contains no data/{_TRAIN_FILE}, so it is not a copy of Fluent Speech Commands. Pass the "
        "directory that contains data and wavs, or a table of your own recordings."
    )


def _find_release_root(listing_directory: Path) -> Path:
    """Return the directory that the audio paths in the listings are relative to."""
    ancestors = [*listing_directory.absolute().parents[:2], *listing_directory.resolve().parents[:2]]
    candidates = (directory for directory in (listing_directory, *ancestors) if (directory / "wavs").is_dir())
    return next(candidates, ancestors[0]).resolve()


def _read_test_listings(listing_directory: Path, audio_prefix: Path) -> list[Utterance]:
    """Return the union of the test sets. A listing such as speaker_test_data.csv defines the subset `speaker`."""
    listing_paths = [*sorted(listing_directory.glob(f"[!.]*_{_TEST_FILE}")), *listing_directory.glob(_TEST_FILE)]
    if not listing_paths:
        raise UserError(f"{listing_directory} contains no {_TEST_FILE}, and no *_{_TEST_FILE}. Copy it there.")
    # Two test sets may share an utterance. A duplicate within one is kept, so that preparation rejects it.
    subsets_by_occurrence: dict[tuple[Utterance, int], tuple[str, ...]] = defaultdict(tuple)
    for listing_path in listing_paths:
        subset = listing_path.name.removesuffix(_TEST_FILE).strip("_")
        for utterance, occurrence_count in Counter(_read_listing(listing_path, audio_prefix)).items():
            for occurrence_index in range(occurrence_count):
                subsets_by_occurrence[utterance, occurrence_index] += (subset,) if subset else ()
    return [replace(utterance, subsets=subsets) for (utterance, _), subsets in subsets_by_occurrence.items()]


def _read_listing(listing_path: Path, audio_prefix: Path) -> list[Utterance]:
    utterances = []
    for row in read_table_rows(listing_path, key_columns=("path",)):
        audio_path = row.get_path("path")
        fillers = [row.get_required_cell(slot_type) for slot_type in _SLOT_TYPES]
        utterances.append(
            Utterance(
                id=audio_path,
                audio=(audio_prefix / audio_path).as_posix(),
                speaker=row.cells.get("speakerid") or None,
                text=row.cells.get("transcription", ""),
                intent="_".join(fillers),  # as in the papers, the intent is the combination of the three slots
                entities=tuple(map(Entity, _SLOT_TYPES, fillers)),
            )
        )
    return utterances


FORMAT = CorpusFormat(
    facts=CorpusFacts(
        title="Fluent Speech Commands",
        download_restriction="No official link to Fluent Speech Commands works",
        is_benchmark=True,
        is_licensed=True,
    ),
    matches_format=matches_format,
    read_splits=read_splits,
    list_files=list_files,
    has_listing_files=True,
)
