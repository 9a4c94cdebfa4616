"""An append-only journal of job results, so that a killed process loses only the job in progress."""

import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

log = logging.getLogger(__name__)

_RECORD_HEADER = struct.Struct("<QI")  # the result's size, and a checksum of the size and the result


def resume_jobs[Job](
    path: Path, jobs: Sequence[Job], run_jobs: Callable[[Sequence[Job]], Iterable[bytes]]
) -> Iterator[bytes]:
    """Yield each job's result: from the journal at `path` up to its first invalid record, then from `run_jobs`."""
    path.touch()
    with path.open("r+b") as file:
        file_size = path.stat().st_size
        completed_count = 0
        valid_size = 0
        while completed_count < len(jobs):
            header = file.read(_RECORD_HEADER.size)
            if len(header) < _RECORD_HEADER.size:
                break
            result_size, checksum = _RECORD_HEADER.unpack(header)
            if result_size > file_size:
                break
            result = file.read(result_size)
            if _compute_checksum(result) != checksum:
                break
            completed_count += 1
            valid_size = file.tell()
            yield result
        if completed_count:
            log.info("Resuming after %d of %d batches.", completed_count, len(jobs))
        file.seek(valid_size)
        file.truncate(valid_size)
        for result in run_jobs(jobs[completed_count:]):
            file.write(_RECORD_HEADER.pack(len(result), _compute_checksum(result)) + result)
            file.flush()
            yield result


def _compute_checksum(result: bytes) -> int:
    """Return a CRC-32 that is nonzero for an empty result, since a power failure can leave zero-filled blocks."""
    return zlib.crc32(result, len(result) + 1)
