"""Corpus formats. Each is a module whose `FORMAT` converts a corpus's native files to utterances."""

import importlib
from collections.abc import Callable
from pathlib import Path

from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.layouts import LAYOUT_NAMES
from voxrepro.utils.errors import UserError

# Module names, in the order in which a path is tested against them. `table` matches any file.
FORMAT_NAMES = ("slurp", "fsc", "timit", "switchboard", "noise", "rooms", *LAYOUT_NAMES, "table")


def get_format(name: str) -> CorpusFormat:
    if name not in FORMAT_NAMES:
        raise UserError(f"'{name}' is not a corpus format. Use one of: {', '.join(FORMAT_NAMES)}")
    package_name = f"{__name__}.layouts" if name in LAYOUT_NAMES else __name__
    corpus_format: CorpusFormat = importlib.import_module(f"{package_name}.{name}").FORMAT
    return corpus_format


def detect_format(corpus_path: Path, is_candidate: Callable[[CorpusFormat], bool] = bool) -> str | None:
    """Return the name of the first candidate format that matches `corpus_path`."""
    candidates = (name for name in FORMAT_NAMES if is_candidate(get_format(name)))
    return next((name for name in candidates if get_format(name).matches_format(corpus_path)), None)
