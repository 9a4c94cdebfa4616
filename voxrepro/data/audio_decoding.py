"""Sequential decoding of a whole file, with libsndfile where it is reliable and otherwise with FFmpeg."""

import io
import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from voxrepro.data.audio_blocks import (
    SAMPLE_RATE,
    Block,
    CancellationDetector,
    convert_blocks,
    validate_completeness,
    validate_duration,
)
from voxrepro.data.containers import check_wav_sizes, is_truncated_container, read_bytes, split_concatenated_file
from voxrepro.data.sphere import read_declared_frame_count
from voxrepro.utils.errors import UserError

BLOCK_FRAMES = 2**21  # a long recording is never fully in memory at its original rate and channel count
_UNKNOWN_FRAME_COUNT = 2**63 - 1
_MIN_PLACEHOLDER_CHUNK_BYTES = 0x7FFF0000  # an encoder that writes to a pipe declares a huge size
# The line of libsndfile's log for a wrong chunk size in WAV, AIFF, AU, Wave64 and RF64.
_CHUNK_SIZE_PATTERN = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (?P<declared>\d+) \(should be (?P<actual>\d+)\)", re.MULTILINE
)


def open_sound_file(path: Path, file: IO[bytes]) -> soundfile.SoundFile | None:
    """Return libsndfile's decoder for `file`, or None if it has none or cannot tell the number of samples."""
    header = read_bytes(file, 0, 4)
    if header.startswith((b"ID3", b"\xff")):  # libsndfile estimates an MP3's length, and stops reading there
        return None
    declared_count = read_declared_frame_count(file) if header.startswith(b"NIST") else 0
    file.seek(0)
    try:
        sound_file = soundfile.SoundFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)
    except soundfile.LibsndfileError:
        return None
    match = _CHUNK_SIZE_PATTERN.search(sound_file.extra_info)
    if match and int(match["declared"]) < _MIN_PLACEHOLDER_CHUNK_BYTES:
        declared_count = sound_file.frames * int(match["declared"]) // max(int(match["actual"]), 1)
    validate_completeness(path, sound_file.frames / sound_file.samplerate, declared_count / sound_file.samplerate)
    is_unfinished = not sound_file.frames and check_wav_sizes(file) != "consistent"
    if is_unfinished or sound_file.frames == _UNKNOWN_FRAME_COUNT or sound_file.subtype.startswith("MPEG"):
        sound_file.close()
        return None
    return sound_file


def read_blocks(path: Path, sound_file: soundfile.SoundFile, start_frame: int, end_frame: int) -> Iterator[Block]:
    sample_rate = sound_file.samplerate
    if sound_file.seekable() and sound_file.tell() != start_frame:
        sound_file.seek(start_frame)
    for frame_index in range(start_frame, end_frame, BLOCK_FRAMES):
        block_size = min(BLOCK_FRAMES, end_frame - frame_index)
        if sound_file.subtype == "PCM_16":  # the same values as libsndfile's conversion, which is slower
            samples = sound_file.read(block_size, dtype="int16", always_2d=True) * np.float32(2**-15)
        else:
            samples = sound_file.read(block_size, dtype="float32", always_2d=True)
        if len(samples) < block_size:
            validate_completeness(path, (frame_index + len(samples)) / sample_rate, sound_file.frames / sample_rate)
        yield Block(samples, sample_rate)


def write_decoded_samples(
    path: Path, file: IO[bytes], channel: int | None, max_seconds: float, output_file: IO[bytes]
) -> None:
    """Write one channel of `file`, or its downmix if `channel` is None, as float32 at 16 kHz."""

    def write_blocks(blocks: Iterator[Block], channel: int | None) -> None:
        output_file.seek(0)
        sample_count = 0
        for samples in convert_blocks(path, blocks, channel):
            sample_count += len(samples)
            validate_duration(path, sample_count / SAMPLE_RATE, max_seconds, is_partial=True)
            output_file.write(samples.data)
        validate_duration(path, sample_count / SAMPLE_RATE, max_seconds)

    detector = CancellationDetector()
    write_blocks(map(detector.add_block, _decode_file(path, file, max_seconds)), channel)
    if channel is None and (channel := detector.select_channel()) is not None:
        write_blocks(_decode_file(path, file, max_seconds), channel)


def _decode_file(path: Path, file: IO[bytes], max_seconds: float) -> Iterator[Block]:
    for part in split_concatenated_file(file):
        if is_truncated_container(part):
            raise UserError(f"{path} is truncated: the end of its stream is missing. Copy or save it again.")
        if check_wav_sizes(part) != "understated" and (sound_file := open_sound_file(path, part)) is not None:
            with sound_file:
                validate_duration(path, sound_file.frames / sound_file.samplerate, max_seconds)
                yield from read_blocks(path, sound_file, 0, sound_file.frames)
        else:
            if not find_spec("av"):  # a prediction-only install lacks it
                raise UserError(f"{path} is damaged, or in a format that needs FFmpeg. For that, run: pip install av")
            from voxrepro.data.ffmpeg import decode_with_ffmpeg

            yield from decode_with_ffmpeg(path, part, max_seconds)
