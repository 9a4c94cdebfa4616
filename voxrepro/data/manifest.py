"""Manifests: a Parquet file of utterances for each split, the only corpus representation that later stages read."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Recording, Waveform, read_audio, read_recording
from voxrepro.data.audio_blocks import validate_duration
from voxrepro.data.audio_paths import resolve_audio_file
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.data.sketch import compute_sketch, matches_sketch
from voxrepro.utils.atomic import replace_file_atomically, write_file_atomically
from voxrepro.utils.cache import format_file_stamp
from voxrepro.utils.errors import UserError

# The functions import pyarrow themselves: tokenizers import Utterance, and a prediction-only install has no pyarrow.
if TYPE_CHECKING:
    import pyarrow as pa

Splits = dict[str, list["Utterance"]]

SPLITS = ("train", "valid", "test")
UNSEEN = "unseen"  # the subset of test utterances whose sentence is not in the training split
HELD_OUT = "held_out"  # the subset of training utterances whose sentence is in the validation or test split

FORMAT_VERSION = 1
_VERSION_KEY = b"voxrepro.manifest"  # stored in every manifest; not a module name
_DECODER_DELAY_SECONDS = 0.1  # by which two decoders may disagree on a duration
_CHANGED_REMEDY = "Restore it, or record the change: voxrepro pin RECIPE"
_MISSING_REMEDY = "Restore it. If the corpus is elsewhere on this machine, run: voxrepro locate RECIPE PATH"
_verified_recordings = set[tuple["Utterance", str | None]]()  # each with its file's stamp


class ChangedRecordingError(UserError):
    """A recording differs from its manifest. The stage that reads it must stop, and not skip it."""


@dataclass(frozen=True, slots=True)
class Utterance:
    """One manifest entry. A loader sets the corpus's annotations; preparation adds subsets and the last 4 fields."""

    id: str
    audio: str = ""  # relative to the audio directory, so that a manifest is the same on every machine
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    speaker: str | None = None
    text: str = ""
    intent: str = ""
    entities: tuple[Entity, ...] = ()
    phones: str = ""  # space-separated
    phone_ends: tuple[float, ...] = ()  # in seconds, for each phone before folding
    subsets: tuple[str, ...] = ()  # each subset of the test split is also scored separately
    seconds: float = 0.0
    checksum: int = 0  # of the samples: a replaced recording changes the manifest
    problem: str | None = None  # why the utterance is unusable; only the test split keeps such utterances
    # Of resampled or lossy audio, and () for bit-exact audio. None if unknown, as in a manifest without this column.
    sketch: tuple[int, ...] | None = None

    @property
    def semantics(self) -> Semantics:
        return Semantics(self.intent, self.entities)

    def measure_recording(self, audio_directory: Path, max_seconds: float = MAX_SECONDS) -> tuple[Self, Waveform]:
        """Return a copy with the `seconds`, `checksum` and `sketch` of the recording, and its waveform."""
        recording = self._read_recording(audio_directory, max_seconds)
        return self._replace_measurements(recording), recording.waveform

    def has_same_recording(self, other: "Utterance") -> bool:
        """Return whether two measured utterances have the same samples, up to the rounding errors of two machines."""
        if (self.sketch is None and other.sketch) or (other.sketch is None and self.sketch):
            return abs(self.seconds - other.seconds) <= _DECODER_DELAY_SECONDS  # nothing else is comparable
        is_similar = self.checksum == other.checksum or matches_sketch(self.sketch or (), other.sketch or ())
        return is_similar and self.seconds == other.seconds

    def read_waveform(self, audio_directory: Path, max_seconds: float = MAX_SECONDS) -> Waveform:
        """Return the waveform. If it was measured and has since changed, raise `ChangedRecordingError`."""
        if not (self.checksum and self.seconds):
            return self._read_recording(audio_directory, max_seconds).waveform
        path = audio_directory / self.audio
        validate_duration(path, self.seconds, max_seconds)
        try:
            recording = self._read_recording(audio_directory, max_seconds)
        except UserError as error:
            if not resolve_audio_file(path).exists():
                raise UserError(f"{path} is missing. {_MISSING_REMEDY}") from None
            cause = str(error).removeprefix(f"{path} ").rpartition(". ")[0]  # without the reader's remedy
            raise ChangedRecordingError(f"{path} differs from its manifest: it {cause}. {_CHANGED_REMEDY}") from None
        if zlib.crc32(recording.waveform.data) != self.checksum:
            current = self._replace_measurements(recording)
            if not self.has_same_recording(current):
                has_same_length = current.seconds == self.seconds
                cause = "has other samples" if has_same_length else f"lasts {current.seconds} s, not {self.seconds} s"
                raise ChangedRecordingError(f"{path} differs from its manifest: it {cause}. {_CHANGED_REMEDY}")
        return recording.waveform

    def read_excerpt(self, audio_directory: Path, offset: float, seconds: float) -> Waveform:
        """Return `seconds` of the waveform from `offset`. The whole is verified once for each state of its file."""
        path = audio_directory / self.audio
        stamp = self.read_file_stamp(audio_directory)
        if (self, stamp) not in _verified_recordings:
            self.read_waveform(audio_directory, max_seconds=self.seconds + 1)
            _verified_recordings.add((self, stamp))
        start = self.start + offset
        return read_audio(path, start, start + seconds, self.channel, seconds + 1, use_cache=True)

    def read_file_stamp(self, audio_directory: Path) -> str | None:
        """Return a string that changes whenever the recording's file does, or None if the file is missing."""
        path = audio_directory / self.audio
        try:
            return format_file_stamp(path, resolve_audio_file(path).stat())
        except OSError:
            return None

    def _read_recording(self, audio_directory: Path, max_seconds: float) -> Recording:
        path = audio_directory / self.audio
        return read_recording(path, self.start, self.end, self.channel, max_seconds, use_cache=True)

    def _replace_measurements(self, recording: Recording) -> Self:
        waveform, is_bit_exact = recording
        sketch = () if is_bit_exact else compute_sketch(waveform)
        return replace(self, seconds=len(waveform) / SAMPLE_RATE, checksum=zlib.crc32(waveform.data), sketch=sketch)


def compute_split_statistics(utterances: Sequence[Utterance]) -> dict[str, float]:
    speakers = {utterance.speaker for utterance in utterances} - {None}
    total_seconds = sum(utterance.seconds for utterance in utterances)
    return {"utterances": len(utterances), "seconds": round(total_seconds, 3), "speakers": len(speakers)}


def write_manifest(path: Path, utterances: Sequence[Utterance], has_variable_paths: bool = False) -> None:
    """Write a manifest atomically.

    With `has_variable_paths`, the audio column contains the ids, and the paths go to a sidecar file that training does
    not depend on. Copies of a corpus that differ only in file names then have identical manifests, and share results.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = _build_schema()
    columns = {name: [getattr(utterance, name) for utterance in utterances] for name in schema.names}
    if has_variable_paths:
        write_file_atomically(_get_sidecar_path(path), json.dumps(columns["audio"], indent=0))
        columns["audio"] = columns["id"]
    try:
        table = pa.Table.from_pydict(columns, schema)
    except UnicodeEncodeError as error:
        raise UserError(f"The name {error.object!r} is not UTF-8. Rename the file or its directory.") from None
    with replace_file_atomically(path) as temporary_path:
        pq.write_table(table, temporary_path, compression="zstd")


def read_manifest(path: Path) -> list[Utterance]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowInvalid):
        raise UserError(f"{path} is missing or damaged. Run dvc repro to regenerate it.") from None
    if (table.schema.metadata or {}).get(_VERSION_KEY) != str(FORMAT_VERSION).encode():
        raise UserError(f"{path} is not a manifest of format {FORMAT_VERSION}. Upgrade voxrepro, or run dvc repro.")
    columns = table.to_pydict()
    columns["entities"] = [tuple(Entity(**entity) for entity in entities) for entities in columns["entities"]]
    columns |= {name: list(map(tuple, columns[name])) for name in ("phone_ends", "subsets")}
    columns["sketch"] = [
        None if sketch is None else tuple(sketch) for sketch in columns.get("sketch", [None] * len(table))
    ]
    if _get_sidecar_path(path).exists():
        columns["audio"] = json.loads(_get_sidecar_path(path).read_bytes())
    return [Utterance(*values) for values in zip(*(columns[name] for name in _build_schema().names), strict=True)]


def _get_sidecar_path(manifest_path: Path) -> Path:
    return manifest_path.with_suffix(".paths.json")


def _build_schema() -> "pa.Schema":
    import pyarrow as pa

    return pa.schema(
        {
            "id": pa.string(),
            "audio": pa.string(),
            "start": pa.float64(),
            "end": pa.float64(),
            "channel": pa.int32(),
            "speaker": pa.string(),
            "text": pa.string(),
            "intent": pa.string(),
            "entities": pa.list_(
                pa.struct({"type": pa.string(), "filler": pa.string(), "start": pa.int32(), "end": pa.int32()})
            ),
            "phones": pa.string(),
            "phone_ends": pa.list_(pa.float64()),
            "subsets": pa.list_(pa.string()),
            "seconds": pa.float64(),
            "checksum": pa.uint32(),
            "problem": pa.string(),
            "sketch": pa.list_(pa.int64()),
        },
        metadata={_VERSION_KEY: str(FORMAT_VERSION)},
    )
