"""NIST SPHERE support that libsndfile and FFmpeg lack: truncation detection and mu-law shorten decompression."""

import re
from pathlib import Path
from typing import IO

from voxrepro.data.containers import get_file_size, read_bytes
from voxrepro.utils.errors import UserError

MAX_SHORTEN_BYTES = 2**26  # a Switchboard call has under a tenth of this
_MAGIC_NUMBER = b"NIST_1A"
_HEADER_BYTES = 1024


def read_declared_frame_count(file: IO[bytes]) -> int:
    """Return the header's `sample_count`, or 0 if it has none."""
    match = re.search(rb"\nsample_count -i (\d+)", read_bytes(file, 0, _HEADER_BYTES))
    return int(match[1]) if match else 0


def has_shorten_encoding(file: IO[bytes]) -> bool:
    header = read_bytes(file, 0, _HEADER_BYTES)
    return header.startswith(_MAGIC_NUMBER) and b"embedded-shorten" in header


def decompress_shorten(path: Path, file: IO[bytes]) -> bytes:
    """Return the content of an equivalent WAV file."""
    import desphere

    if (size := get_file_size(file)) > MAX_SHORTEN_BYTES:
        raise UserError(
            f"{path} exceeds the limit of {MAX_SHORTEN_BYTES >> 20} MiB for shorten. Convert it with sph2pipe."
        )
    try:
        return bytes(desphere.transcode_bytes(read_bytes(file, 0, size)))
    except desphere.DesphereError as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again.") from None
