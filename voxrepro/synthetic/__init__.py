"""Generators of small sample corpora. Each has the layout of the real corpus, so that the same loader reads it."""

import importlib
from pathlib import Path

from voxrepro.utils.errors import UserError

SAMPLE_FORMAT_NAMES = ("slurp", "fsc", "timit", "switchboard", "noise", "rooms")


def generate_sample(format_name: str, output_directory: Path) -> None:
    if format_name not in SAMPLE_FORMAT_NAMES:
        raise UserError(
            f"There is no sample of the format '{format_name}'. Use one of: {', '.join(SAMPLE_FORMAT_NAMES)}"
        )
    importlib.import_module(f"{__name__}.{format_name}").generate_corpus(output_directory)
