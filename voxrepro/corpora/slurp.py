"""SLURP as released: four JSON Lines files, and the directories slurp_real and slurp_synth."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.file_discovery import find_paths
from voxrepro.corpora.layouts.discovery import read_head
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.semantics import Entity
from voxrepro.data.slurp_records import SkippableSlurpRecord, SlurpRecord
from voxrepro.data.text_files import read_json_lines
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_SYNTHETIC_LISTING = "train_synthetic.jsonl"
# Each listing's split, and the directory of its recordings.
_LISTINGS = {
    "train.jsonl": ("train", "slurp_real"),
    _SYNTHETIC_LISTING: ("train", "slurp_synth"),
    "devel.jsonl": ("valid", "slurp_real"),
    "test.jsonl": ("test", "slurp_real"),
}
_SEARCH_DIRECTORIES = (".", "dataset/slurp", "audio")  # a flat copy, or a clone of SLURP's repository


def matches_format(corpus_path: Path) -> bool:
    listing_path = _find_path(corpus_path, "devel.jsonl")
    if listing_path and ('"slurp_id"' in (head := read_head(listing_path)) or not head.strip()):
        return True  # the name alone does not identify it, since other corpora have a devel.jsonl too
    return has_audio(corpus_path)


def has_audio(corpus_path: Path) -> bool:
    return _find_path(corpus_path, "slurp_real") is not None


def read_splits(corpus_path: Path, input_type: InputType = "audio") -> Splits:
    """Return an utterance for each recording, or with text input for each sentence."""
    splits: Splits = {"train": [], "valid": [], "test": []}
    for listing_name, (split, directory_name) in _LISTINGS.items():
        required_names = [listing_name, directory_name] if input_type == "audio" else [listing_name]
        if listing_name == _SYNTHETIC_LISTING and not all(_find_path(corpus_path, name) for name in required_names):
            log.warning("%s lacks %s: training uses only the real part.", corpus_path, " or ".join(required_names))
            continue
        schema = SlurpRecord if split == "test" else SkippableSlurpRecord
        sentences = _read_listing(_require_path(corpus_path, listing_name), schema)
        if input_type == "text":
            splits[split] += [sentence for sentence, _ in sentences]
            continue
        audio_prefix = _require_path(corpus_path, directory_name).relative_to(corpus_path).as_posix()
        for sentence, file_names in sentences:
            splits[split] += [_create_audio_utterance(sentence, audio_prefix, file_name) for file_name in file_names]
    if input_type == "audio":
        splits["train"] = _drop_ambiguous_recordings(splits["train"], splits["valid"] + splits["test"])
    return splits


def list_files(corpus_path: Path) -> list[Path]:
    names = {*_LISTINGS, *(directory_name for _, directory_name in _LISTINGS.values())}
    return list(filter(None, (_find_path(corpus_path, name) for name in names)))


def _read_listing(listing_path: Path, schema: type[SlurpRecord]) -> Iterator[tuple[Utterance, list[str]]]:
    """Yield each sentence as an utterance without audio, and the file names of its recordings."""
    for line_number, record in read_json_lines(listing_path, schema):
        entities = tuple(
            Entity(entity.type, " ".join(entity.filler.split()))
            for entity in record.get_entities()
            if entity.filler.strip()
        )
        # The ids of the synthetic part are not guaranteed to be disjoint from those of the other parts.
        has_unique_id = record.slurp_id is not None and listing_path.name != _SYNTHETIC_LISTING
        sentence = Utterance(
            id=str(record.slurp_id) if has_unique_id else f"{listing_path.name}:{line_number}",
            text=record.sentence or "",
            intent=f"{record.scenario}_{record.action}",
            entities=entities,
        )
        if isinstance(record, SkippableSlurpRecord) and record.error_message:
            problem = f"{listing_path.name}, line {line_number}: {record.error_message}"
            sentence = replace(sentence, intent="", problem=problem)
        yield sentence, [recording.file for recording in record.recordings]


def _create_audio_utterance(sentence: Utterance, audio_prefix: str, file_name: str) -> Utterance:
    microphone = "headset" if "-headset" in file_name else "far_field"
    return replace(sentence, id=file_name, audio=f"{audio_prefix}/{file_name}", subsets=(microphone,))


def _drop_ambiguous_recordings(
    training_utterances: list[Utterance], held_out_utterances: list[Utterance]
) -> list[Utterance]:
    """Return the training utterances whose recording is listed once in the corpus.

    The release lists a training recording under two sentences, and does not say which of them was spoken.
    """
    listing_counts = Counter(utterance.audio for utterance in training_utterances + held_out_utterances)
    unique_utterances = [utterance for utterance in training_utterances if listing_counts[utterance.audio] == 1]
    if dropped_count := len(training_utterances) - len(unique_utterances):
        log.warning("%d training utterances are skipped, since their recordings are listed twice.", dropped_count)
    return unique_utterances


def _find_path(corpus_path: Path, name: str) -> Path | None:
    paths = find_paths(corpus_path, _SEARCH_DIRECTORIES, name, Path.exists)
    return paths[0] if paths else None


def _require_path(corpus_path: Path, name: str) -> Path:
    if path := _find_path(corpus_path, name):
        return path
    raise UserError(
        f"{corpus_path} contains no {name}, so it is not a complete copy of SLURP. Pass the directory that contains "
        "train.jsonl and slurp_real, or a table of your own recordings, or let voxrepro fetch SLURP: --corpus download"
    )


FORMAT = CorpusFormat(
    facts=CorpusFacts(title="SLURP", id_key="slurp_id", may_embed_audio=True, is_benchmark=True),
    matches_format=matches_format,
    read_splits=read_splits,
    list_files=list_files,
    has_listing_files=True,
    has_audio=has_audio,
)
