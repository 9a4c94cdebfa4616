"""The interface of a corpus format."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.audio import MAX_SECONDS
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits

ColumnOverrides = Mapping[str, str]  # from a role to a column's name; an empty name leaves the role without a column
NO_OVERRIDES: ColumnOverrides = {}
RowReader = Callable[[Path, ColumnOverrides], Iterable[TableRow]]


@dataclass(frozen=True, kw_only=True)
class CorpusFormat:
    """The metadata and the reader functions of one corpus layout. Each function takes the user's corpus path."""

    facts: CorpusFacts  # its `id_key` applies to text input
    matches_format: Callable[[Path], bool]  # whether the path looks like a copy, even an incomplete one
    list_files: Callable[[Path], Iterable[Path]]  # to watch for changes; a directory stands for its direct children

    # A format has one of these two. The tables and recordings of `read_rows` are watched without `list_files`.
    read_splits: Callable[[Path, InputType], Splits] | None = None  # without opening any audio
    read_rows: RowReader | None = None  # of a format that maps onto a table, with canonical column names

    max_seconds: float = MAX_SECONDS  # of one recording
    is_speech: bool = True
    is_table: bool = False  # the path is the user's table, after which the corpus is named
    has_listing_files: bool = False  # files that a user could mistake for a table
    has_variable_paths: bool = False  # copies differ in their file names, which must not change the manifests
    has_audio: Callable[[Path], bool] = lambda path: True  # of a format without `read_rows`
    needs_download: Callable[[Path], bool] = lambda path: False  # the copy lacks a part that downloads.yaml lists
    # The text, by file name, of additional files for the manifest directory.
    read_extra_files: Callable[[Path], dict[str, str]] = lambda path: {}
