"""Decoding with FFmpeg, for the formats that libsndfile cannot read or may read only in part."""

import re
from collections.abc import Iterator
from itertools import batched, groupby
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from voxrepro.data.audio_blocks import Block, Samples, validate_completeness, validate_duration
from voxrepro.data.containers import check_wav_sizes, read_bytes
from voxrepro.utils.errors import UserError

_TIMESTAMPED_FORMATS = ("mov", "matroska", "flv")  # their audio can start late, or have gaps
_FORMATS_WITH_DURATION = (*_TIMESTAMPED_FORMATS, "aiff", "ape", "asf", "avi", "caf", "flac", "wv")
_OTHER_FORMATS = ("aac", "ac3", "amr", "au", "eac3", "mp3", "mpeg", "mpegts", "ogg", "w64", "wav")
# Playlists and scripts (hls, dash, concat) would open other files and URLs.
_OPTIONS = {"format_whitelist": ",".join(_FORMATS_WITH_DURATION + _OTHER_FORMATS), "protocol_whitelist": "none"}
_MIN_GAP_SECONDS = 0.1  # a smaller difference between timestamps is jitter
_MAX_PADDING_SECONDS = 0.25  # a declared duration may include the encoder's delay and padding
_MAX_INVALID_MP3_PACKETS = 4  # tags, and the partial frames at the ends of a captured stream
_FRAMES_PER_BLOCK = 128


def decode_with_ffmpeg(path: Path, file: IO[bytes], max_seconds: float) -> Iterator[Block]:
    """Yield the default audio stream of `file`, without the encoder delay that its container declares."""
    options = _OPTIONS | ({"ignore_length": "1"} if check_wav_sizes(file) == "understated" else {})
    has_xing_frame = bool(re.search(rb"\0{7}(?:Xing|Info|VBRI)", read_bytes(file, 0, 64)))
    file.seek(0)
    try:
        with av.open(file, "r", container_options=options) as container:
            blocks = _decode_stream(path, container, has_xing_frame, max_seconds)
            for (rate, _), group in groupby(blocks, lambda block: (block.sample_rate, block.samples.shape[1])):
                for batch in batched(group, _FRAMES_PER_BLOCK):
                    yield Block(np.concatenate([block.samples for block in batch]), rate)
    except av.FFmpegError as error:
        raise UserError(
            f"{path} is damaged or is not audio ({error.strerror}). Copy it again, or save it as WAV or FLAC."
        ) from None


def _decode_stream(path: Path, container: InputContainer, has_xing_frame: bool, max_seconds: float) -> Iterator[Block]:
    if not container.streams.audio:
        raise UserError(f"{path} has no audio track. Use a recording with sound.")
    stream = max(container.streams.audio, key=lambda stream: av.stream.Disposition.default in stream.disposition)
    format_name = container.format.name.partition(",")[0]
    has_duration = has_xing_frame or format_name in _FORMATS_WITH_DURATION  # otherwise it is estimated from a bitrate
    declared_seconds = (container.duration or 0) / av.time_base if has_duration else 0
    start_time = (container.start_time or 0) / av.time_base
    if declared_seconds - start_time > max_seconds + 1:
        validate_duration(path, declared_seconds - start_time, max_seconds)
    decoded_seconds = 0.0
    end_time = 0.0  # of any stream: a video's audio may end before its pictures
    invalid_count = 0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end_time = max(end_time, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        if packet.is_corrupt and format_name != "wav":  # the last packet of a WAV with no size is always marked
            raise UserError(f"{path} is truncated or damaged at {decoded_seconds:.2f} s. Copy or save it again.")
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            invalid_count += 1
            if format_name != "wav" and (format_name != "mp3" or invalid_count > _MAX_INVALID_MP3_PACKETS):
                raise
            continue
        for frame in frames:
            samples = _convert_frame(frame)
            gap_seconds = (frame.time or 0) - start_time - decoded_seconds
            if format_name in _TIMESTAMPED_FORMATS and gap_seconds > _MIN_GAP_SECONDS:
                silence = np.zeros_like(samples, shape=(frame.sample_rate, samples.shape[1]))
                for remaining_count in range(round(gap_seconds * frame.sample_rate), 0, -len(silence)):
                    yield Block(silence[:remaining_count], frame.sample_rate)
                decoded_seconds += gap_seconds
            decoded_seconds += frame.samples / frame.sample_rate
            yield Block(samples, frame.sample_rate)
    validate_completeness(path, max(end_time, decoded_seconds), declared_seconds, _MAX_PADDING_SECONDS)


def _convert_frame(frame: av.AudioFrame) -> Samples:
    array = frame.to_ndarray()
    array = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    samples = array.astype(np.float32)
    if array.dtype.kind != "f":
        samples /= 2 ** (frame.format.bits - 1)
    return samples - 1 if array.dtype.kind == "u" else samples
