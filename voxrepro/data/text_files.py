"""Text and JSON Lines files, with errors that name the file and the line."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from voxrepro.config.base import describe_validation_error
from voxrepro.utils.errors import UserError

MAX_TEXT_BYTES = 2**30  # SLURP's largest file has under a tenth of this


def check_file_size(path: Path) -> None:
    _check_size(path, path.stat().st_size if path.exists() else 0)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise UserError(
            f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 30} GiB for a table or a text file. Split it."
        )


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, which is decompressed if its suffix is `.gz`."""
    try:
        check_file_size(path)
        if path.suffix.lower() != ".gz":
            return path.read_text(encoding="utf-8-sig")
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
        _check_size(path, len(text))
        return text
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is truncated, or is not a gzip file. Copy it again.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from None


def read_json_lines[Model: BaseModel](path: Path, schema: type[Model]) -> Iterator[tuple[int, Model]]:
    """Yield the 1-based line number and the validated record of each non-blank line."""
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                yield line_number, schema.model_validate_json(line)
            except ValidationError as error:
                raise UserError(f"{path}, line {line_number}: {describe_validation_error(error)}") from None
