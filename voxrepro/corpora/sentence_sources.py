"""Recognizing and reading the corpora that have sentences and no recordings, from which speech is synthesized."""

from collections.abc import Sequence
from pathlib import Path

from voxrepro.corpora import get_format
from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.hassil import HASSIL_FORMAT, find_listings
from voxrepro.corpora.row_parser import RowParser
from voxrepro.corpora.sentences import build_sentence_graph
from voxrepro.corpora.table import InvalidRowsError, read_raw_table
from voxrepro.data.manifest import Utterance
from voxrepro.data.sentence_graph import SentenceGraph

_TEXT_FORMATS = ("table", "split_tables", "huggingface", "rasa")  # the other layouts always have recordings


def is_sentence_source(format_name: str, path: Path, columns: ColumnOverrides) -> bool:
    """Return whether `path` has HassIL's templates, or text with intents and no column that names recordings."""
    if format_name == HASSIL_FORMAT:
        return True
    corpus_format = get_format(format_name)
    if not (format_name in _TEXT_FORMATS and corpus_format.read_rows and path.exists()):
        return False
    table_columns = read_raw_table(path, columns).columns if corpus_format.is_table else []
    if any(discovery.is_audio_path(str(column.values[0])) for column in table_columns):
        return False
    roles = {role for row in corpus_format.read_rows(path, columns) for role in row.cells}
    return "audio" not in roles and roles >= {"text", "intent"}


def read_sentence_graph(
    sources: Sequence[tuple[str, Path]], columns: ColumnOverrides, language: str | None
) -> SentenceGraph:
    """Return the grammar of `sources`, each a format's name with a path. Every row counts, whatever its split."""
    template_paths = []
    examples: list[tuple[str, Utterance]] = []
    for format_name, path in sources:
        if format_name == HASSIL_FORMAT:
            template_paths += find_listings(path) or [path]
            continue
        read_rows = get_format(format_name).read_rows
        assert read_rows
        listings, error_messages = RowParser(list(read_rows(path, columns)), path.parent, "text").parse_rows()
        if error_messages:
            raise InvalidRowsError(error_messages, {})
        examples += [(listing.row.location, listing.utterance) for listing in listings]
    return build_sentence_graph(template_paths, examples, language)
