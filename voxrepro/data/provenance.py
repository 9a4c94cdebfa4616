"""The record of a model's training data, by which a model that starts from it is kept from being tested on that data.

The record has fingerprints and hashes, and no audio or text. It includes the records of the model's ancestors.
"""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from voxrepro.config.model_files import FINGERPRINTS_FILE
from voxrepro.data.fingerprint import (
    compute_fingerprint,
    compute_spectra,
    find_candidates,
    match_spectra,
    select_loud_frames,
)
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.data.text_normalization import normalize_sentence
from voxrepro.utils.atomic import replace_file_atomically
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

MAX_LEAKED_SENTENCE_FRACTION = 0.05  # two corpora share some common sentences by chance
_SPECTRUM_COUNT = 6  # per recording: enough to confirm a match, and too few to reconstruct speech from
_MAX_LISTED_NAMES = 200
_THREAD_COUNT = 4
_VERSION_KEY = b"voxrepro.fingerprints"
_VERSION = b"1"
# `digest` identifies a recording's exact samples, or a normalized sentence. A sentence has no other column.
_SCHEMA = pa.schema(
    {"digest": pa.binary(), "fingerprint": pa.binary(), "spectra": pa.binary()}, metadata={_VERSION_KEY: _VERSION}
)


def record_training_data(model_directory: Path, data: RecipeData, inherited_path: Path | None = None) -> None:
    """Write the record of the training and validation splits of `data`, joined with the one at `inherited_path`."""
    inherited_records = [_read_record(inherited_path)] if inherited_path else []
    write_record(model_directory / FINGERPRINTS_FILE, pa.concat_tables([*inherited_records, _build_record(data)]))


def load_record(model_directory: Path, recipe_data: RecipeData | None = None) -> pa.Table:
    """Return a model's record. For a model without one, it is built from `recipe_data`, its recipe's current data."""
    if (model_directory / FINGERPRINTS_FILE).is_file():
        return _read_record(model_directory / FINGERPRINTS_FILE)
    summary = f"{model_directory} has no record of its training data ({FINGERPRINTS_FILE})"
    if recipe_data:
        with suppress(UserError):  # its manifests may be absent
            record = _build_record(recipe_data, allow_unreadable=True)
            log.warning("%s, so the current manifests of %s are checked instead.", summary, recipe_data.corpus.name)
            return record
    log.warning("%s, so the test split could not be checked for leakage. Test only on data that is new to it.", summary)
    return _SCHEMA.empty_table()


def write_record(path: Path, record: pa.Table) -> None:
    """Write `record` atomically, without repeated entries and in an order that reveals nothing."""
    distinct_record = record.group_by(_SCHEMA.names, use_threads=False).aggregate([]).sort_by("digest")
    with replace_file_atomically(path) as temporary_path:
        pq.write_table(distinct_record.cast(_SCHEMA), temporary_path, compression="zstd")


def check_parent_leakage(record: pa.Table, data: RecipeData, parent_name: str) -> None:
    """Raise UserError if the test split has a recording that is in `record`, or over 5% of such sentences.

    A sentence that is also in the training or validation split of `data` does not count, as it is no test of new text.
    """
    max_fraction = 0.0
    if data.config.input == "text":
        record = record.filter(pc.invert(pc.is_in(record["digest"], _build_record(data)["digest"])))
        max_fraction = MAX_LEAKED_SENTENCE_FRACTION
    remedy = "In the corpus, set their split to train, or start from another model"
    _report_leakage(record, data, parent_name, max_fraction, remedy)


def check_test_set_leakage(model_directory: Path, data: RecipeData) -> None:
    """Raise UserError if the model was trained on a recording in the test split of `data`, and warn of sentences."""
    record = load_record(model_directory)
    _report_leakage(record, data, str(model_directory), float(data.config.input == "text"), "Remove their rows")


def _report_leakage(record: pa.Table, data: RecipeData, model_name: str, max_fraction: float, remedy: str) -> None:
    """Raise UserError if over `max_fraction` of the test split is in `record`, and warn of less."""
    if not len(record):
        return
    utterances = [utterance for utterance in data.corpus.read_split("test") if not utterance.problem]
    if data.config.input == "text":
        digests = set(record["digest"].to_pylist())
        names = [repr(utterance.text) for utterance in utterances if _hash_input(utterance) in digests]
    else:
        names = sorted(set(_find_leaked_recordings(record, utterances, data.corpus.audio_directory)))
    if not names:
        return
    message = (
        f"{len(names)} of the {len(utterances)} test utterances of {data.corpus.name} were training or validation data "
        f"of {model_name}, or of a model that it started from (data leakage). {remedy}:"
    )
    message = "\n  ".join([message, *names[:_MAX_LISTED_NAMES]])
    if len(names) > _MAX_LISTED_NAMES:
        message += f"\n  and {len(names) - _MAX_LISTED_NAMES} more"
    if len(names) > max_fraction * len(utterances):
        raise UserError(message)
    log.warning("%s", message)


def _find_leaked_recordings(record: pa.Table, utterances: Sequence[Utterance], audio_directory: Path) -> Iterator[str]:
    fingerprints = [compute_fingerprint(utterance.read_waveform(audio_directory, math.inf)) for utterance in utterances]
    digests = set(record["digest"].to_pylist())
    for utterance, fingerprint in zip(utterances, fingerprints, strict=True):
        if fingerprint and _hash_input(utterance) in digests:
            yield utterance.id
    references = record["fingerprint"].to_pylist()
    for index, candidates in find_candidates(fingerprints, references):
        waveform = utterances[index].read_waveform(audio_directory, math.inf)
        for _, reference_index, offset in candidates:
            frames = select_loud_frames(references[reference_index], _SPECTRUM_COUNT)
            spectra = np.frombuffer(record["spectra"][reference_index].as_py(), np.uint8).reshape(len(frames), -1)
            if match_spectra(waveform, offset, frames, spectra):
                yield utterances[index].id


def _build_record(data: RecipeData, allow_unreadable: bool = False) -> pa.Table:
    """With `allow_unreadable`, a recording that has been moved or changed is recorded by its digest alone."""

    def build_entry(utterance: Utterance) -> dict[str, Any]:
        entry = {"digest": _hash_input(utterance), "fingerprint": b"", "spectra": b""}
        if utterance.audio:
            with suppress(UserError) if allow_unreadable else nullcontext():
                waveform = utterance.read_waveform(data.corpus.audio_directory, math.inf)
                entry["fingerprint"] = fingerprint = compute_fingerprint(waveform)
                entry["spectra"] = compute_spectra(waveform, select_loud_frames(fingerprint, _SPECTRUM_COUNT)).tobytes()
        return entry

    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        entries = pool.map(build_entry, data.load_utterances("train") + data.load_utterances("valid"))
        return pa.Table.from_pylist(list(entries), _SCHEMA)


def _hash_input(utterance: Utterance) -> bytes:
    key = f"{utterance.checksum}\n{utterance.seconds}" if utterance.audio else normalize_sentence(utterance.text)
    return hashlib.blake2b(key.encode(), digest_size=8).digest()


def _read_record(path: Path) -> pa.Table:
    try:
        record = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowInvalid):
        raise UserError(f"{path} is missing or damaged. Copy the model again, or run dvc repro.") from None
    if (record.schema.metadata or {}).get(_VERSION_KEY) != _VERSION:
        raise UserError(f"{path} is not a record of format {_VERSION.decode()}. Upgrade voxrepro.")
    return record
