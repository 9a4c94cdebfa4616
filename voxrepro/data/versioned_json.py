"""JSON files that store a pydantic model and a `format_version`."""

import json
from pathlib import Path

from pydantic import BaseModel

from voxrepro.config.base import parse_config
from voxrepro.data.text_files import read_text
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError

DEFAULT_FORMAT_VERSION = 1


def write_versioned_json(
    path: Path, content: BaseModel, indent: int | None = 2, version: int = DEFAULT_FORMAT_VERSION
) -> None:
    values = {"format_version": version, **content.model_dump(mode="json")}
    write_file_atomically(path, json.dumps(values, indent=indent, ensure_ascii=False) + "\n")


def read_versioned_json[Model: BaseModel](
    path: Path, schema: type[Model], max_version: int = DEFAULT_FORMAT_VERSION
) -> Model:
    if not path.is_file():
        raise UserError(f"{path} is missing. Use a complete model directory, as dvc repro writes it to models/.")
    return parse_versioned_json(read_text(path), schema, path, max_version)


def parse_versioned_json[Model: BaseModel](
    text: str, schema: type[Model], path: Path | str, max_version: int = DEFAULT_FORMAT_VERSION
) -> Model:
    """Return `text` validated against `schema`, which must fit every format version from 1 to `max_version`."""
    try:
        values = json.loads(text)
        version = values.pop("format_version")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged, or was not written by voxrepro. Copy it again.") from None
    if version not in range(1, max_version + 1):
        raise UserError(
            f"{path} has format_version {version!r}, and this voxrepro reads up to {max_version}. Upgrade voxrepro."
        )
    return parse_config(schema, values, path)
