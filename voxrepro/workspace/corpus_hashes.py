"""The hashes of this machine's copy of a corpus, and whether they are those of a pin."""

import hashlib
from pathlib import Path

from voxrepro.corpora.fingerprint import compute_fingerprint, hash_files, list_label_files
from voxrepro.workspace.layout import Corpus
from voxrepro.workspace.pin_file import CorpusPin

_MAX_LINKED_FILES = 32  # each is an output in dvc.yaml


def find_missing_source(corpus: Corpus) -> Path | None:
    return next((path for path in corpus.source_paths if not path.exists()), None)


def hash_label_files(corpus: Corpus) -> tuple[list[Path], list[str]]:
    """Return the label files to watch, and their hashes. A corpus with too many has none."""
    columns = corpus.entry.columns
    paths = [path for source in corpus.list_sources() for path in list_label_files(*source, columns)]
    if len(paths) > _MAX_LINKED_FILES:
        return [], []
    return paths, hash_files(paths, f"labels {corpus.source_path.absolute()}")


def hash_all_files(corpus: Corpus) -> str:
    entry = corpus.entry
    fingerprints = [compute_fingerprint(*source, entry.columns, entry.input) for source in corpus.list_sources()]
    return hashlib.sha256("".join(fingerprints).encode()).hexdigest()[:32]


def matches_labels(corpus: Corpus, pin: CorpusPin | None) -> bool:
    """Return whether the label files that have links are the pinned ones. It reads no recording."""
    return bool(pin and not find_missing_source(corpus) and pin.label_files == hash_label_files(corpus)[1])


def matches_pin(corpus: Corpus, pin: CorpusPin) -> bool:
    return matches_labels(corpus, pin) and (not pin.all_files or pin.all_files == hash_all_files(corpus))
