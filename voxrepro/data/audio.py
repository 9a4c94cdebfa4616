"""Audio I/O: files and arrays of any sample rate and channel count, converted to mono float32 at 16 kHz.

A well-formed lossless file is read directly. Any other is decoded in full, and segments are cut from the result.
"""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from voxrepro.data.audio_blocks import (
    MIN_SAMPLE_RATE,
    Block,
    convert_blocks,
    convert_to_mono,
    find_uncancelled_channel,
    validate_duration,
)
from voxrepro.data.audio_blocks import SAMPLE_RATE as SAMPLE_RATE
from voxrepro.data.audio_decoding import BLOCK_FRAMES, open_sound_file, read_blocks, write_decoded_samples
from voxrepro.data.audio_paths import parse_parquet_audio_path, resolve_audio_file
from voxrepro.data.containers import check_wav_sizes, open_buffer, read_bytes, split_concatenated_file
from voxrepro.data.sphere import decompress_shorten, has_shorten_encoding
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.cache import format_file_stamp, get_cache_entry_path, map_cache_entry
from voxrepro.utils.errors import UserError

MAX_SECONDS = 30.0  # Whisper's window, and far above any spoken command
MAX_DECODED_SECONDS = 24 * 3600.0  # of a file that is decoded in full for one of its segments
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".sph", ".aif", ".aiff", ".aifc", ".au", ".caf", ".ape"),
    *(".mp3", ".mp2", ".mpga", ".ogg", ".oga", ".opus", ".spx", ".m4a", ".m4b", ".aac", ".ac3", ".wma", ".amr", ".awb"),
    *(".3ga", ".weba", ".mka", ".webm", ".mkv", ".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".3g2", ".avi", ".wmv"),
    *(".wv", ".asf", ".flv", ".ogv", ".mpg", ".mpeg", ".m2ts"),
)
_MAX_CHANNEL_COUNT = 64
_SEGMENT_END_TOLERANCE_SECONDS = 0.05  # segment times in tables are rounded, and may exceed the file's duration
_LOSSLESS_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_MAX_RESCANNED_BYTES = 2**20
_DECODER_VERSION = 1  # part of each cache key: increment it when a change alters the decoded samples
_scan_results: dict[str, int | None] = {}

Waveform = NDArray[np.float32]


class Recording(NamedTuple):
    """A waveform, and whether all machines compute the same bits: resampling and lossy decoding round differently."""

    waveform: Waveform
    is_bit_exact: bool


def read_audio(
    path: Path,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
    max_seconds: float = MAX_SECONDS,
    use_cache: bool = False,
) -> Waveform:
    """Return the samples from `start` to `end` seconds, of shape (samples,).

    `channel` is zero-based. If it is None, the channels are averaged, unless they cancel out: then one is read.
    With `use_cache`, a slow format's decoded samples stay in the cache.
    """
    return read_recording(path, start, end, channel, max_seconds, use_cache).waveform


def read_recording(
    path: Path, start: float, end: float | None, channel: int | None, max_seconds: float, use_cache: bool
) -> Recording:
    """Return the waveform of `read_audio`, and whether it is bit-exact."""
    file_path = resolve_audio_file(path)
    if not os.path.isfile(file_path):  # noqa: PTH113 (Path.is_file raises an error for a name that is too long)
        raise UserError(f"{path} is not a file. Restore the recording or correct its path.")
    if end is not None and end < start:
        raise UserError(f"{path} has a segment with end={end:g} s before start={start:g} s. Correct its times.")
    try:
        with _report_decoder_errors(path), file_path.open("rb", buffering=0) as file:
            reader = _SegmentReader(path, os.fstat(file.fileno()), start, end, channel, max_seconds, use_cache)
            if cell := parse_parquet_audio_path(path):
                from voxrepro.data.parquet_audio import read_parquet_cell

                return reader.read_segment(open_buffer(read_parquet_cell(path, file_path, *cell[1:])))
            return reader.read_segment(file)
    except PermissionError:
        raise UserError(f"{path} is not readable. Correct its permissions.") from None


def decode_audio(content: bytes, name: str, max_seconds: float = MAX_SECONDS) -> Waveform:
    """Return the waveform that `read_audio` would for a file with `content`. An error refers to it by `name`."""
    reader = _SegmentReader(Path(name), None, 0.0, None, None, max_seconds, use_cache=False)
    with _report_decoder_errors(name):
        return reader.read_segment(open_buffer(memoryview(content))).waveform


@contextmanager
def _report_decoder_errors(source_name: Path | str) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise UserError(f"{source_name} is damaged or is not audio ({reason}). Save it again as WAV or FLAC.") from None


def convert_array_to_waveform(array: ArrayLike, sample_rate: int, max_seconds: float = MAX_SECONDS) -> Waveform:
    """Return float or PCM samples of shape (frames,), (frames, channels) or (channels, frames) as a waveform."""
    if isinstance(array, list | tuple) and array and not isinstance(array[0], int | float | np.number):
        raise UserError("A list of several inputs is not one recording. Pass it to predict_many.")
    block = convert_array_to_block(array, sample_rate, "The array", max_seconds)
    validate_duration("The array", len(block.samples) / sample_rate, max_seconds)
    waveform = convert_to_mono("The array", block.samples, find_uncancelled_channel([block]))
    return resample_waveform(waveform, sample_rate)


def convert_array_to_block(array: Any, sample_rate: int, name: str, max_seconds: float = np.inf) -> Block:
    """Return an array, a tensor or a list of samples, which may be empty, as float32 of shape (frames, channels)."""
    if hasattr(array, "is_floating_point"):  # a torch tensor, detected without importing torch
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    try:
        samples = np.asarray(array)
    except ValueError:
        raise UserError(f"{name} has rows of different lengths. Pass samples of shape (frames, channels).") from None
    if not samples.size:
        samples = np.zeros(0, np.float32)
    if samples.ndim == 2 and len(samples) <= _MAX_CHANNEL_COUNT < samples.shape[1]:
        samples = samples.T  # it was channels-first, as in torchaudio and librosa
    is_pcm = samples.dtype in (np.int16, np.int32)
    has_valid_shape = samples.ndim == 1 or (samples.ndim == 2 and samples.shape[1] <= _MAX_CHANNEL_COUNT)
    if not has_valid_shape or not (is_pcm or samples.dtype.kind == "f") or not sample_rate >= MIN_SAMPLE_RATE:
        raise UserError(
            f"An array of {samples.dtype}, shape {samples.shape}, at {sample_rate} Hz is not audio. Pass floats, int16 "
            f"or int32, of shape (frames,) or (frames, channels), and a sample_rate of at least {MIN_SAMPLE_RATE}."
        )
    validate_duration(name, len(samples) / sample_rate, max_seconds, is_partial=not len(samples))
    full_scale = -float(np.iinfo(samples.dtype).min) if is_pcm else 1.0
    return Block((samples if samples.ndim == 2 else samples[:, None]).astype(np.float32) / full_scale, int(sample_rate))


def find_audio_files(directory: Path) -> list[Path]:
    """Return the audio and video files below `directory`. A symbolic link is followed, unless it leads back."""
    paths: list[Path] = []
    for parent, subdirectories, names in directory.walk(follow_symlinks=True):
        ancestors = [parent, *parent.parents[: len(parent.parts) - len(directory.parts)]]
        subdirectories[:] = [name for name in subdirectories if not any(map((parent / name).samefile, ancestors))]
        paths += [parent / name for name in names if not name.startswith(".") and name.lower().endswith(AUDIO_SUFFIXES)]
    return sorted(paths)


def resample_waveform(waveform: Waveform, sample_rate: float) -> Waveform:
    """Return `waveform` resampled from `sample_rate` to 16 kHz."""
    return waveform if sample_rate == SAMPLE_RATE else soxr.resample(waveform, sample_rate, SAMPLE_RATE)


def write_audio(path: Path, waveform: Waveform) -> None:
    buffer = io.BytesIO()  # writing to `path`, libsndfile would not report a full disk as an OSError
    soundfile.write(buffer, np.clip(waveform, -1, 1), SAMPLE_RATE, format=path.suffix[1:])
    write_file_atomically(path, buffer.getvalue(), use_fsync=False)


@dataclass
class _SegmentReader:
    """The arguments of `read_audio`, and the status of the file, which keys its cache entries."""

    path: Path
    status: os.stat_result | None  # None for content in memory, which has no cache entries
    start: float
    end: float | None
    channel: int | None
    max_seconds: float
    use_cache: bool

    def read_segment(self, file: IO[bytes]) -> Recording:
        if has_shorten_encoding(file):
            file = self._decompress_shorten(file)
        if self._is_one_well_formed_file(file) and (sound_file := open_sound_file(self.path, file)) is not None:
            with sound_file:
                if sound_file.subtype.startswith(_LOSSLESS_SUBTYPES) and sound_file.samplerate >= MIN_SAMPLE_RATE:
                    return Recording(self._read_directly(sound_file), sound_file.samplerate == SAMPLE_RATE)
        return Recording(self._read_decoded_copy(file), is_bit_exact=False)

    def _is_one_well_formed_file(self, file: IO[bytes]) -> bool:
        magic_number = read_bytes(file, 0, 4)
        if magic_number == b"RIFF":
            return check_wav_sizes(file) == "consistent"
        if magic_number in (b"fLaC", b"FORM"):
            return self._cache_scan("parts", lambda: len(split_concatenated_file(file))) == 1
        return magic_number != b"OggS"

    def _read_directly(self, sound_file: soundfile.SoundFile) -> Waveform:
        start_frame, end_frame = self._compute_frame_range(sound_file.frames, sound_file.samplerate)
        frame_count = end_frame - start_frame
        channel = self.channel
        is_whole_block = frame_count == sound_file.frames and frame_count <= BLOCK_FRAMES
        if channel is None and sound_file.channels > 1 and not is_whole_block:
            # The whole file decides, so that all of its segments are mixed alike.
            read_all_blocks = partial(read_blocks, self.path, sound_file, 0, sound_file.frames)
            channel = self._cache_scan("channel", lambda: find_uncancelled_channel(read_all_blocks()))
        blocks = read_blocks(self.path, sound_file, start_frame, end_frame)
        if frame_count > BLOCK_FRAMES:
            return np.concatenate(list(convert_blocks(self.path, blocks, channel)))
        block = next(blocks)
        if channel is None and is_whole_block:
            channel = find_uncancelled_channel([block])
        return resample_waveform(convert_to_mono(self.path, block.samples, channel), block.sample_rate)

    def _read_decoded_copy(self, file: IO[bytes]) -> Waveform:
        max_seconds = self.start + self.max_seconds if self.end is None else MAX_DECODED_SECONDS
        write_samples = partial(write_decoded_samples, self.path, file, self.channel, max_seconds)
        if self.status:
            entry_path = self._get_entry_path("decoded", self.channel, self.status)
            waveform = np.frombuffer(map_cache_entry(entry_path, write_samples, self.use_cache), np.float32)
        else:
            write_samples(buffer := io.BytesIO())
            waveform = np.frombuffer(buffer.getbuffer(), np.float32)
        return waveform[slice(*self._compute_frame_range(len(waveform), SAMPLE_RATE))].copy()

    def _decompress_shorten(self, file: IO[bytes]) -> IO[bytes]:
        if not self.status:
            return open_buffer(memoryview(decompress_shorten(self.path, file)))
        entry_path = get_cache_entry_path("decompressed", format_file_stamp(self.path.resolve(), self.status))
        entry = map_cache_entry(
            entry_path.with_suffix(".wav"),
            lambda output: output.write(decompress_shorten(self.path, file)),
            self.use_cache,
        )
        return open_buffer(memoryview(entry))

    def _cache_scan(self, name: str, scan_file: Callable[[], int | None]) -> int | None:
        """Return `scan_file()`. It reads the whole file, so the result is cached if there may be other segments."""
        is_segment = self.start or self.end is not None
        if not (is_segment and self.use_cache and self.status and self.status.st_size > _MAX_RESCANNED_BYTES):
            return scan_file()
        key = f"{format_file_stamp(self.path, self.status)} {name}"
        if key not in _scan_results:
            entry_path = self._get_entry_path("scans", name, self.status)
            entry = map_cache_entry(entry_path, lambda output: output.write(json.dumps(scan_file()).encode()), True)
            _scan_results[key] = json.loads(entry[:])
        return _scan_results[key]

    def _get_entry_path(self, subdirectory: str, variant: object, status: os.stat_result) -> Path:
        stamp = format_file_stamp(self.path.absolute(), status)
        return get_cache_entry_path(subdirectory, f"{stamp} {variant} {_DECODER_VERSION}")

    def _compute_frame_range(self, frame_count: int, sample_rate: int) -> tuple[int, int]:
        duration = frame_count / sample_rate
        if self.start > duration or (self.end or 0) > duration + _SEGMENT_END_TOLERANCE_SECONDS:
            raise UserError(
                f"{self.path} ends at {duration:.2f} s, before its segment does. Give start and end in seconds."
            )
        start_frame = round(self.start * sample_rate)
        end_frame = frame_count if self.end is None else min(round(self.end * sample_rate), frame_count)
        validate_duration(self.path, (end_frame - start_frame) / sample_rate, self.max_seconds)
        return start_frame, end_frame
