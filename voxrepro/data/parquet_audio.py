"""Random access to audio embedded in a Parquet file, whose compressed pages can only be read in sequence."""

from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from voxrepro.utils.cache import format_file_stamp, get_cache_entry_path, map_cache_entry
from voxrepro.utils.errors import UserError, get_first_line

_BATCH_ROW_COUNT = 16


def read_parquet_cell(path: Path, parquet_path: Path, column: str, row_index: int) -> memoryview:
    """Return the encoded recording in a cell. The first call copies the whole column to the cache.

    The cache entry is the cells' bytes, then int64 values: the `row_count + 1` offsets of the cells, and `row_count`.
    """

    def write_cells(entry_file: IO[bytes]) -> None:
        offsets = [0]
        with pq.ParquetFile(parquet_path, buffer_size=2**20, pre_buffer=False) as parquet_file:
            for batch in parquet_file.iter_batches(_BATCH_ROW_COUNT, columns=[column], use_threads=False):
                for cell in batch[column].to_pylist():
                    entry_file.write((cell["bytes"] if isinstance(cell, dict) else cell) or b"")
                    offsets.append(entry_file.tell())
        entry_file.write(np.array([*offsets, len(offsets) - 1], np.int64).data)

    stamp = format_file_stamp(parquet_path.absolute(), parquet_path.stat())
    try:
        entry = memoryview(map_cache_entry(get_cache_entry_path("embedded", f"{stamp} {column}"), write_cells, True))
    except (pa.ArrowException, KeyError, TypeError, OSError) as error:
        if getattr(error, "errno", None):  # a failure of the system; pyarrow reports damage as OSError with no errno
            raise
        raise UserError(
            f"{path} is damaged or is not in a Parquet column of audio bytes ({get_first_line(error)}). "
            "Export the file again."
        ) from None
    row_count = entry[-8:].cast("q")[0]
    if row_index >= row_count:
        raise UserError(f"{path} does not exist: the file has {row_count} rows. Restore the file.")
    offsets = entry[-8 * (row_count + 2) :].cast("q")
    return entry[offsets[row_index] : offsets[row_index + 1]]
