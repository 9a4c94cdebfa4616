"""HassIL's sentence templates, as Home Assistant has them. As a corpus of text, they are a sample of the sentences."""

import json
import random
import re
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.table import create_row_format
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.sentence_sampling import sample_covering_sentences

HASSIL_FORMAT = "hassil"
_SUFFIXES = (".yaml", ".yml")
_KEY_PATTERN = re.compile(r"""(^|[\s{,])["']?(sentences|expansion_rules|lists|skip_words)["']? *:""")
_SAMPLED_SENTENCE_COUNT = 500


def matches_format(corpus_path: Path) -> bool:
    """Any YAML file matches, so that a malformed one gets an error with its line. Rasa's layout is tested earlier."""
    paths = find_listings(corpus_path)
    return any(path == corpus_path or _KEY_PATTERN.search(discovery.read_head(path)) for path in paths)


def find_listings(corpus_path: Path) -> list[Path]:
    """Return the file, or the YAML files directly in a directory such as custom_sentences/en."""
    paths = sorted(corpus_path.glob("[!.]*")) if corpus_path.is_dir() else [corpus_path]
    return [path for path in paths if path.suffix.lower() in _SUFFIXES and path.is_file()]


def read_rows(corpus_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    from voxrepro.corpora.sentences import build_sentence_graph  # detecting a format must not import HassIL

    paths = find_listings(corpus_path) or [corpus_path]
    graph = build_sentence_graph(paths)
    rows = []
    for text in dict.fromkeys(sample_covering_sentences(graph, _SAMPLED_SENTENCE_COUNT, random.Random(0))):
        semantics = graph.parse_sentence(text)
        assert semantics
        slots = json.dumps([{"type": entity.type, "filler": entity.filler} for entity in semantics.entities])
        rows.append(TableRow(paths[0], 0, {"text": text, "intent": semantics.intent, "slots": slots}))
    return rows


FORMAT = create_row_format("HassIL sentences", matches_format, read_rows, find_listings)
