"""Time the reading of each audio format, in audio seconds per CPU second: python -m benchmarks.audio DIRECTORY

DIRECTORY contains speech clips, of which the first 100 are converted to each format.
"""

import os
import sys
import tempfile
import time
import timeit
import zlib
from collections.abc import Callable
from pathlib import Path

import av

from voxrepro.data.audio import SAMPLE_RATE, Waveform, find_audio_files, read_audio
from voxrepro.data.manifest import Utterance

_CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "m4a": "aac", "webm": "libopus"}


def encode_clip(path: Path, waveform: Waveform, codec: str) -> None:
    frame = av.AudioFrame.from_ndarray(waveform[None], format="fltp", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        container.mux(stream.encode(frame) + stream.encode(None))


def measure_speed(run: Callable[[], object], seconds: float, repeat_count: int) -> str:
    return f"{seconds / min(timeit.repeat(run, timer=time.process_time, repeat=repeat_count, number=1)):,.0f}"


def print_format_speeds(directory: Path, waveforms: list[Waveform], suffix: str, seconds: float) -> None:
    clips = [Utterance(str(index), f"{index}.{suffix}") for index in range(len(waveforms))]
    for clip, waveform in zip(clips, waveforms, strict=True):
        encode_clip(directory / clip.audio, waveform, _CODECS[suffix])
    first_speed = measure_speed(lambda: [clip.read_waveform(directory) for clip in clips], seconds, 1)
    clips = [clip.measure_recording(directory)[0] for clip in clips]
    later_speed = measure_speed(lambda: [clip.read_waveform(directory) for clip in clips], seconds, 10)
    print(f"{suffix}: first read {first_speed}, later reads with verification {later_speed}")


def main(speech_directory: Path) -> None:
    waveforms = [read_audio(path) for path in find_audio_files(speech_directory)[:100]]
    seconds = sum(map(len, waveforms)) / SAMPLE_RATE
    with tempfile.TemporaryDirectory() as directory:
        os.environ["VOXREPRO_CACHE"] = directory
        for suffix in _CODECS:
            print_format_speeds(Path(directory), waveforms, suffix, seconds)
    print("checksums alone:", measure_speed(lambda: [zlib.crc32(waveform.data) for waveform in waveforms], seconds, 10))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
