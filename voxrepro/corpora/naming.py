"""The name of a corpus in params.yaml, metrics and reports."""

import re
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora import get_format


def create_corpus_name(format_name: str, source: Path, input_type: InputType) -> str:
    """Return a benchmark's format name, or else the stem of `source`, made valid as part of a stage's name."""
    name = format_name
    if get_format(format_name).read_rows:
        name = re.sub(r"[^a-z0-9]+", "_", source.stem.lower())[:45]
        name = name if name[:1].isalpha() and name != "none" else f"table_{name.strip('_')}"
    return f"{name}_text" if input_type == "text" else name
