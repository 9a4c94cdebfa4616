"""Fisher's transcripts as language model text, normalized to Switchboard's conventions."""

import re
from collections.abc import Iterable
from pathlib import Path

from voxrepro.corpora.switchboard.transcripts import NOISE_TAGS, expand_symbols
from voxrepro.data.text_files import read_text

_LINE_PATTERN = re.compile(r"^[\d.]+ +[\d.]+ +[AB]: *(.*)", re.MULTILINE)
_TAG_PATTERN = re.compile(r"\[+[^\]]*\]+")


def read_fisher_sentences(paths: Iterable[Path]) -> str:
    """Return one sentence per line. Those with words that the transcriber marked as uncertain are omitted."""
    lines = (line for path in paths for line in _LINE_PATTERN.findall(read_text(path)) if "((" not in line)
    return "".join(f"{sentence}\n" for sentence in map(_normalize_transcript, lines) if sentence)


def _normalize_transcript(line: str) -> str:
    text = f"{line} ".lower().replace("[laugh]", "[laughter]")
    text = _TAG_PATTERN.sub(lambda match: match[0] if match[0] in NOISE_TAGS else "", text)
    text = text.replace("._", " ").replace(".s ", "'s ").replace(".", "")  # acronyms are written as f._b._i.
    return " ".join(map(expand_symbols, text.split()))
