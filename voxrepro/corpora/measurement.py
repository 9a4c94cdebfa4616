"""Decoding every recording of a corpus once, for its duration, checksum and fingerprint."""

__lazy_modules__ = ["importlib.metadata", "sqlite3"]  # only the cache needs them

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import fields, replace
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from voxrepro import data
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.audio_paths import resolve_audio_file
from voxrepro.data.fingerprint import compute_fingerprint
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.utils.cache import format_file_stamp, get_cache_entry_path
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback

_MAX_THREAD_COUNT = 8
_CHUNK_SIZE = 64  # utterances per task of the thread pool
_FIELD_NAMES = [field.name for field in fields(Utterance)]
_DECODER_PACKAGES = ("av", "soundfile", "soxr")


class _Measurement(NamedTuple):
    utterance: Utterance  # with `seconds`, or else with `problem`
    fingerprint: bytes = b""
    cache_row: tuple[str, str, str, bytes] | None = None  # set if the cache lacks the measurement


class _MeasurementCache:
    """The measurements of a directory's recordings, each valid while its file and the decoding code are unchanged.

    A cache that cannot be read or written only costs time.
    """

    def __init__(self, audio_directory: Path, max_seconds: float) -> None:
        self._audio_directory = audio_directory
        self._max_seconds = max_seconds
        self._path = get_cache_entry_path("measurements", audio_directory.resolve())
        digest = hashlib.sha256(repr([max_seconds, *map(version, _DECODER_PACKAGES)]).encode())
        for source_path in sorted(Path(data.__file__).parent.glob("*.py")):
            digest.update(source_path.read_bytes())
        self._code_digest = digest.hexdigest()[:16]
        self._entries: dict[str, tuple[str, str, bytes]] = {}
        with suppress(OSError, sqlite3.Error), closing(self._open_database()) as database:
            self._entries = {row[0]: row[1:] for row in database.execute("SELECT * FROM measurements")}

    def measure_utterance(self, utterance: Utterance) -> _Measurement:
        key = ascii((utterance.audio, utterance.start, utterance.end, utterance.channel))
        try:
            status = resolve_audio_file(self._audio_directory / utterance.audio).stat()
            stamp = format_file_stamp(self._code_digest, status)
        except (OSError, ValueError):
            stamp = ""
        cached_stamp, cached_values, fingerprint = self._entries.get(key, (None, "", b""))
        if stamp == cached_stamp:
            values = json.loads(cached_values)
            values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
            return _Measurement(replace(utterance, **values), fingerprint)
        measured, waveform = utterance.measure_recording(self._audio_directory, self._max_seconds)
        fingerprint = compute_fingerprint(waveform)
        values = {
            name: value for name in _FIELD_NAMES if (value := getattr(measured, name)) != getattr(utterance, name)
        }
        return _Measurement(measured, fingerprint, (key, stamp, json.dumps(values), fingerprint) if stamp else None)

    def store_measurements(self, measurements: Iterable[_Measurement]) -> None:
        if rows := [measurement.cache_row for measurement in measurements if measurement.cache_row]:
            with suppress(OSError, sqlite3.Error), closing(self._open_database()) as database, database:
                database.executemany("REPLACE INTO measurements VALUES (?, ?, ?, ?)", rows)

    def _open_database(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS measurements (key PRIMARY KEY, stamp, fields, fingerprint)")
        except sqlite3.Error:
            database.close()
            raise
        return database


def measure_recordings(
    splits: Splits, audio_directory: Path, max_seconds: float, progress: ProgressCallback, is_for_manifests: bool
) -> tuple[Splits, dict[str, bytes]]:
    """Return `splits` with each utterance's `seconds` or else its `problem`, and the fingerprints by id.

    With `is_for_manifests`, checksums are set too, and a recording that an earlier such call decoded is not decoded
    again, even if that call was killed.
    """
    cache = _MeasurementCache(audio_directory, max_seconds) if is_for_manifests else None

    def measure_utterance(utterance: Utterance) -> _Measurement:
        try:
            if cache:
                return cache.measure_utterance(utterance)
            waveform = utterance.read_waveform(audio_directory, max_seconds)
            return _Measurement(replace(utterance, seconds=len(waveform) / SAMPLE_RATE), compute_fingerprint(waveform))
        except UserError as error:
            problem = str(error)
            if utterance.audio:  # a manifest must not depend on the corpus's absolute path
                problem = problem.replace(str(audio_directory / utterance.audio), utterance.audio)
            return _Measurement(replace(utterance, problem=" ".join(filter(None, [utterance.problem, problem]))))

    measured_splits: Splits = {split: [] for split in splits}
    fingerprints = {}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREAD_COUNT)) as pool:
        for split, utterances in splits.items():
            for chunk in pool.map(lambda chunk: list(map(measure_utterance, chunk)), batched(utterances, _CHUNK_SIZE)):
                if cache:
                    cache.store_measurements(chunk)
                for utterance, fingerprint, _ in chunk:
                    measured_splits[split].append(utterance)
                    fingerprints[utterance.id] = fingerprint
                progress(f"Checking the {split} split", len(measured_splits[split]), len(utterances))
    return measured_splits, fingerprints
