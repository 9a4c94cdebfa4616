"""The audio inputs of prediction: paths, arrays, tensors, bytes, open files and Hugging Face audio values."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

from numpy.typing import ArrayLike

from voxrepro.data.audio import Waveform, convert_array_to_waveform, decode_audio, find_audio_files, read_audio
from voxrepro.utils.errors import UserError

MAX_ENCODED_BYTES = 2**30  # of an open file, which is read into memory
_READ_BYTES = 2**20

type PathLike = str | os.PathLike[str]
type AudioSource = PathLike | ArrayLike | bytes | IO[bytes] | Mapping[str, Any]


def load_waveform(source: Any, sample_rate: int, max_seconds: float) -> Waveform:
    """Return the samples of an `AudioSource`. `sample_rate` is that of a bare array; the other types have their own."""
    if is_directory(source):
        raise UserError(
            f"{source} is a directory. Pass an audio file, or pass a directory that contains audio files to "
            "predict_many or `voxrepro predict`."
        )
    if isinstance(source, str | os.PathLike):
        return read_audio(Path(source), max_seconds=max_seconds)
    if isinstance(source, Mapping):
        return _load_mapping(source, max_seconds)
    if hasattr(source, "get_all_samples"):  # torchcodec's AudioDecoder, which `datasets` returns from version 4
        samples = source.get_all_samples()
        return convert_array_to_waveform(samples.data, samples.sample_rate, max_seconds)
    if hasattr(source, "read"):
        name = get_source_name(source) or "<open file>"
        try:
            content = _read_file(source, name)
        except OSError as error:
            raise UserError(f"{name} cannot be read ({error!r}). Open it again, with mode='rb'.") from None
        return decode_audio(content, name, max_seconds)
    if isinstance(source, bytes | bytearray | memoryview):
        return decode_audio(bytes(source), "<bytes>", max_seconds)
    return convert_array_to_waveform(source, sample_rate, max_seconds)


def get_source_name(source: object) -> str | None:
    """Return the path or the file name of `source`, if it has one."""
    if isinstance(source, Mapping):
        source = source.get("path")
    elif hasattr(source, "read"):
        source = getattr(source, "name", None)
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def is_single_source(sources: object) -> bool:
    """Return whether `sources` is one input, although it may be iterable."""
    return isinstance(sources, str | os.PathLike | bytes | bytearray | memoryview | Mapping) or hasattr(sources, "read")


def expand_directories(sources: Iterable[Any]) -> Iterator[Any]:
    """Yield the audio files of each directory. One without any is yielded itself, so that it gets an error entry."""
    for source in sources:
        audio_paths = find_audio_files(Path(source)) if is_directory(source) else []
        yield from audio_paths or [source]


def is_directory(source: object) -> bool:
    """Unlike Path.is_dir before Python 3.14, os.path.isdir does not raise for a name that is too long."""
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112


def _load_mapping(source: Mapping[str, Any], max_seconds: float) -> Waveform:
    """Load an `Audio` value of `datasets`, decoded or not, or the input of a `transformers` pipeline."""
    for key in ("array", "raw"):
        if source.get(key) is not None and source.get("sampling_rate"):
            return convert_array_to_waveform(source[key], source["sampling_rate"], max_seconds)
    if isinstance(source.get("bytes"), bytes | bytearray | memoryview):
        return decode_audio(bytes(source["bytes"]), get_source_name(source) or "<bytes>", max_seconds)
    if path := get_source_name(source):
        return read_audio(Path(path), max_seconds=max_seconds)
    raise UserError(
        f"A dictionary with the keys {list(source)} is not audio. It needs 'array' and 'sampling_rate', or 'bytes', or "
        "'path'. For a row of a data set, pass row['audio']."
    )


def _read_file(file: IO[Any], name: str) -> bytes:
    """Return the content of `file` from its position on. It need not be seekable."""
    if getattr(file, "closed", False) or not isinstance(file.read(0), bytes):
        raise UserError(f"{name} is closed, or is open as text. Open it with mode='rb'.")
    content = bytearray()
    for block in iter(partial(file.read, _READ_BYTES), b""):
        content += block
        if len(content) > MAX_ENCODED_BYTES:
            raise UserError(
                f"{name} exceeds the limit of {MAX_ENCODED_BYTES >> 30} GiB for an open file. Pass its path, or use "
                "a stream for live audio."
            )
    if not content:
        raise UserError(f"{name} is empty, or its position is at its end. Pass a recording, or call seek(0) first.")
    return bytes(content)
