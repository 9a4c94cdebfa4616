"""File structure, where decoders stop early with no error: concatenation, truncation, wrong WAV sizes."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import IO, Literal, cast

_SCAN_BYTES = 2**22
_MAX_SIGNATURE_BYTES = 64
_MAX_CHUNK_COUNT = 1000
_MAX_TRAILING_BYTES = 512  # of padding after a WAV file's last chunk
_OGG_FIRST_PAGE = b"OggS\0\2"
_MAX_OGG_PAGE_BYTES = 2**16
_ASF_FILE_PROPERTIES = rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(?P<size>.{8}).{40}[\0\2]"  # flags: not a broadcast
_ID3_TAG = rb"ID3[\2-\4]\0[\0\x10\x40\x80][\0-\x7f]{4}"
# Each signature is long enough not to occur in audio data by chance.
_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"RIFF....WAVE",
        rb"fLaC[\0\x80]\0\0\x22",
        _OGG_FIRST_PAGE + rb"\0{8}",
        rb"FORM....AIF[FC]",
        rb"\0\0\0.ftyp(?:M4A |isom|iso\d|mp4\d|3gp\d|qt  |dash)",
        rb"\x1a\x45\xdf\xa3.{1,40}(?:webm|matroska)",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF
        rb"#!AMR(?:-WB)?\n",
    )
]
# MP3 and AAC have no file header, but most files start with a tag, or with a frame that declares their length.
_MPEG_SIGNATURE = re.compile(_ID3_TAG + rb"[A-Z\0]{3}|\xff[\xe2-\xfb].{2,4}\0{7,32}(?:Xing|Info|VBRI)", re.DOTALL)


class _ByteRange(io.RawIOBase):
    """A read-only file of `size` bytes, whose content `read_range(offset, size)` returns."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        content = self._read_range(start := min(self._position, self._size), min(len(buffer), self._size - start))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def open_buffer(buffer: memoryview) -> IO[bytes]:
    """Return a file that reads `buffer` without copying it, as `io.BytesIO` would."""
    return cast(IO[bytes], _ByteRange(lambda offset, size: bytes(buffer[offset : offset + size]), len(buffer)))


def get_file_size(file: IO[bytes]) -> int:
    return file.seek(0, io.SEEK_END)


def read_bytes(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def split_concatenated_file(file: IO[bytes]) -> list[IO[bytes]]:
    """Return each of the files of one format that `file` consists of, without their ID3 tags. Usually there is one."""
    first_offset = _skip_id3_tag(file, 0)
    header = read_bytes(file, first_offset, _MAX_SIGNATURE_BYTES)
    signature = next((signature for signature in _SIGNATURES if signature.match(header)), None)
    if not signature and (first_offset or header.startswith(b"\xff")):
        signature = _MPEG_SIGNATURE
    offsets = [first_offset, *(_find_signatures(file, signature, first_offset + 1) if signature else ())]
    if header.startswith(_OGG_FIRST_PAGE):  # the first pages of multiplexed streams, such as a video's, are adjacent
        offsets = offsets[:1] + [end for start, end in pairwise(offsets) if not _is_one_ogg_page(file, start, end)]
    ranges = [(_skip_id3_tag(file, start), end) for start, end in pairwise([*offsets, get_file_size(file)])]
    return [_open_range(file, start, end) for start, end in ranges if start < end] or [_open_range(file, 0, 0)]


def check_wav_sizes(file: IO[bytes]) -> Literal["consistent", "overstated", "understated"] | None:
    """Compare the chunk sizes of a RIFF file with its content. Return None if it has no data chunk or is not RIFF."""
    if read_bytes(file, 0, 4) != b"RIFF":
        return None
    file_size = get_file_size(file)
    offset = 12
    has_data = False
    for _ in range(_MAX_CHUNK_COUNT):
        chunk_id, size = struct.unpack("<4sI", read_bytes(file, offset, 8).ljust(8, b"\0"))
        end = offset + 8 + size
        if chunk_id == b"data" and not has_data:
            if end > file_size:
                return "overstated"
            has_data = True
        elif chunk_id == b"RIFF" or end > file_size or not re.fullmatch(rb"[\w ]{4}", chunk_id):
            break
        offset = end + size % 2
        if offset >= file_size:
            break
    if not has_data:
        return None
    if file_size - offset <= _MAX_TRAILING_BYTES:
        return "consistent"
    # Metadata may be appended outside the RIFF structure, or after an odd-sized chunk with no pad byte.
    has_metadata = re.match(rb".?(?:(?i:ID3)[ \2-\4]|APETAGEX|LIST)", read_bytes(file, offset - 1, 9), re.DOTALL)
    return "consistent" if has_metadata and len(split_concatenated_file(file)) == 1 else "understated"


def is_truncated_container(file: IO[bytes]) -> bool:
    """Return whether an Ogg, AVI or ASF file is truncated. Decoders infer their durations from the remaining bytes."""
    header = read_bytes(file, 0, 2**16)
    file_size = get_file_size(file)
    if header.startswith(b"OggS"):
        tail = read_bytes(file, max(file_size - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
        page = tail[tail.rfind(b"OggS\0") :]
        if len(page) < 27 or not page[5] & 4:  # the page header's size, and its end-of-stream flag
            return True
        return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    match = re.match(rb"RIFF(?P<size>....)AVI ", header, re.DOTALL)
    if header.startswith(b"\x30\x26\xb2\x75"):
        match = re.search(_ASF_FILE_PROPERTIES, header, re.DOTALL)
    declared_size = int.from_bytes(match["size"], "little") if match else 0
    return declared_size > file_size and declared_size != 2**32 - 1  # the placeholder of an AVI written to a pipe


def _open_range(file: IO[bytes], start: int, end: int) -> IO[bytes]:
    return cast(IO[bytes], _ByteRange(lambda offset, size: read_bytes(file, start + offset, size), end - start))


def _skip_id3_tag(file: IO[bytes], offset: int) -> int:
    header = read_bytes(file, offset, 10)
    if not re.match(_ID3_TAG, header):
        return offset
    return offset + 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:])))


def _is_one_ogg_page(file: IO[bytes], start: int, end: int) -> bool:
    return end - start < _MAX_OGG_PAGE_BYTES and read_bytes(file, start, end - start).count(b"OggS") == 1


def _find_signatures(file: IO[bytes], signature: re.Pattern[bytes], start: int) -> Iterator[int]:
    file_size = get_file_size(file)
    for offset in range(start, file_size, _SCAN_BYTES):
        block = read_bytes(file, offset, min(_SCAN_BYTES + _MAX_SIGNATURE_BYTES, file_size - offset))
        yield from (offset + match.start() for match in signature.finditer(block) if match.start() < _SCAN_BYTES)
