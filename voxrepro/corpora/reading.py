"""The entry point for reading one or several corpora, in any format.

In each function, `format_name` applies to the first of `paths`, and the formats of the others are detected.
"""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora import detect_format, get_format
from voxrepro.corpora.base import NO_OVERRIDES, ColumnOverrides, CorpusFormat
from voxrepro.corpora.columns import parse_column_options as parse_column_options
from voxrepro.corpora.issues import join_examples
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.row_parser import ListedUtterance, RowParser, remove_conflicts
from voxrepro.corpora.splitting import assign_splits
from voxrepro.corpora.table import collect_splits, list_row_files
from voxrepro.corpora.table_reader import TABLE_SUFFIXES, TableRow, get_table_suffix
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.utils.errors import UserError
from voxrepro.utils.garbage_collection import disable_garbage_collector

_KALDI_FILE_NAMES = ("wav.scp", "text")  # their directory has the name of the split
_MAX_SUGGESTED_PATH_COUNT = 20


@disable_garbage_collector()  # its repeated scans of a large table's rows take a fifth of the parsing time
def read_corpus(
    paths: Sequence[Path],
    input_type: InputType,
    columns: ColumnOverrides = NO_OVERRIDES,
    format_name: str | None = None,
    default_split: str | None = None,
) -> Splits:
    """Return the utterances of all `paths` by split, with audio paths relative to the first one's audio directory.

    With `default_split`, rows without a split go to that one, and no empty split is filled.
    """
    formats = _get_formats(paths, format_name)
    if len(paths) == 1 and formats[0].read_splits:
        if columns:
            raise UserError(f"{paths[0]} is a copy of {formats[0].facts.title}, and not a table. Omit --column.")
        return formats[0].read_splits(paths[0], input_type)
    corpora, error_messages = _read_listings(paths, formats, input_type, columns)
    listings, conflict_messages = remove_conflicts([listing for corpus in corpora for listing in corpus])
    _validate_label_columns(paths, corpora)
    if default_split:
        for listing in listings:
            listing.split = listing.split or default_split
    else:
        assign_splits(listings, {_get_file_split(path) for path in paths if len(paths) > 1})
    # After the assignment, so that a person who has one name in two corpora is in one split.
    for path, name, corpus in list(zip(paths, _list_corpus_names(paths), corpora, strict=True))[1:]:
        is_part_of_first = _get_file_split(path) and path.resolve().parent == paths[0].resolve().parent
        for listing in () if is_part_of_first else corpus:
            if listing.utterance.speaker:
                listing.utterance = replace(listing.utterance, speaker=f"{name}:{listing.utterance.speaker}")
    return collect_splits(listings, error_messages + conflict_messages, paths[0])


def locate_utterances(
    paths: Sequence[Path],
    input_type: InputType,
    columns: ColumnOverrides = NO_OVERRIDES,
    format_name: str | None = None,
) -> dict[str, str]:
    """Return the file and row of each utterance by id, from the source. Benchmarks, which have no rows, are omitted."""
    formats = _get_formats(paths, format_name)
    if not any(corpus_format.read_rows for corpus_format in formats):
        return {}
    corpora, _ = _read_listings(paths, formats, input_type, columns)
    listings = [listing for corpus in corpora for listing in corpus if listing.row.cells]
    return {listing.utterance.id: listing.row.location for listing in reversed(listings)}


def select_format(paths: Sequence[Path], format_name: str | None = None) -> CorpusFormat:
    """Return the format of the first path, with facts that hold for all."""
    formats = _get_formats(paths, format_name)
    if len(formats) == 1:
        return formats[0]
    all_facts = [corpus_format.facts for corpus_format in formats]
    facts = CorpusFacts(
        title=" and ".join(dict.fromkeys(facts.title for facts in all_facts)),
        may_embed_audio=all(facts.may_embed_audio for facts in all_facts),
        is_benchmark=all(facts.is_benchmark for facts in all_facts),
        is_licensed=any(facts.is_licensed for facts in all_facts),
    )
    return replace(formats[0], facts=facts)


def detect_input_type(
    paths: Sequence[Path], columns: ColumnOverrides = NO_OVERRIDES, format_name: str | None = None
) -> InputType:
    """Return "audio" if every corpus has recordings, and else "text"."""

    def has_audio(path: Path, corpus_format: CorpusFormat) -> bool:
        if corpus_format.read_rows:
            return any(row.cells.get("audio") for row in corpus_format.read_rows(path, columns))
        return corpus_format.has_audio(path)

    return "audio" if all(map(has_audio, paths, _get_formats(paths, format_name))) else "text"


def list_corpus_files(
    paths: Sequence[Path], columns: ColumnOverrides = NO_OVERRIDES, format_name: str | None = None
) -> list[Path]:
    """Return the files to watch for changes. A directory stands for its direct children."""
    files: list[Path] = []
    for path, corpus_format in zip(paths, _get_formats(paths, format_name), strict=True):
        files += corpus_format.list_files(path)
        if corpus_format.read_rows:
            files += list_row_files(corpus_format.read_rows(path, columns))
    return files


def _get_formats(paths: Sequence[Path], format_name: str | None) -> list[CorpusFormat]:
    formats = []
    for index, path in enumerate(paths):
        if not path.exists():
            raise UserError(f"{path} does not exist. Pass the path of a table, or of a corpus directory.")
        if any(map(path.samefile, paths[:index])):
            raise UserError(f"{path} is given twice. Pass each corpus once.")
        if not (name := (format_name if index == 0 else None) or detect_format(path)):
            raise UserError(
                f"{path} is not a corpus in a known layout. {_format_directory_remedy(path)} For a directory of "
                "noises or room impulse responses, add --format noise or --format rooms to voxrepro check."
            )
        formats.append(corpus_format := get_format(name))
        if len(paths) > 1 and (corpus_format.facts.scoring != "plain" or not corpus_format.is_speech):
            raise UserError(
                f"{path} is a copy of {corpus_format.facts.title}, whose labels and scoring do not apply to another "
                "corpus. Use it alone, and continue from that model with --from."
            )
    return formats


def _format_directory_remedy(directory: Path) -> str:
    """Return a remedy that names the tables and the corpora directly in `directory`."""
    suffixes = set(TABLE_SUFFIXES) - {".txt"}
    children = sorted(path for path in directory.glob("[!.]*") if path.is_dir() or get_table_suffix(path) in suffixes)
    names = [path.name for path in children[:_MAX_SUGGESTED_PATH_COUNT] if detect_format(path)]
    return (
        f"Pass one of its entries: {join_examples(names)}." if names else "For your own recordings, pass their table."
    )


def _validate_label_columns(paths: Sequence[Path], corpora: Sequence[Sequence[ListedUtterance]]) -> None:
    """Reject a corpus without labels beside one with them, since its recordings would be learned as silence."""
    has_labels = [
        any(listing.utterance.text or listing.utterance.intent or listing.utterance.phones for listing in corpus)
        for corpus in corpora
    ]
    for path, corpus, is_labeled in zip(paths, corpora, has_labels, strict=True):
        if corpus and any(has_labels) and not is_labeled:
            raise UserError(
                f"{path} has no transcripts, intents or phones, unlike {paths[has_labels.index(True)]}. Add the "
                "column, or name it with --column ROLE=COLUMN."
            )


def _read_listings(
    paths: Sequence[Path], formats: Sequence[CorpusFormat], input_type: InputType, columns: ColumnOverrides
) -> tuple[list[list[ListedUtterance]], list[str]]:
    """Return the utterances of each corpus, and the errors of all. Ids after the first corpus start with its name."""
    corpora: list[list[ListedUtterance]] = []
    error_messages = []
    audio_directory = get_audio_directory(paths[0])
    for path, corpus_format, name in zip(paths, formats, _list_corpus_names(paths), strict=True):
        if corpus_format.read_rows:
            parser = RowParser(list(corpus_format.read_rows(path, columns)), get_audio_directory(path), input_type)
            listings, corpus_error_messages = parser.parse_rows()
            error_messages += corpus_error_messages
        else:
            listings = list(_list_benchmark_utterances(path, corpus_format, input_type))
        file_split = _get_file_split(path) if len(paths) > 1 else None
        relative_directory = os.path.relpath(get_audio_directory(path).resolve(), audio_directory.resolve())
        for listing in listings if len(paths) > 1 else ():
            listing.split = listing.split or file_split
            if corpora:
                audio = listing.utterance.audio
                audio = audio and os.path.normpath(os.path.join(relative_directory, audio))  # noqa: PTH118 (for speed)
                listing.utterance = replace(listing.utterance, id=f"{name}:{listing.utterance.id}", audio=audio)
        corpora.append(listings)
    return corpora, error_messages


def _list_benchmark_utterances(
    path: Path, corpus_format: CorpusFormat, input_type: InputType
) -> Iterator[ListedUtterance]:
    directory = get_audio_directory(path).resolve()
    assert corpus_format.read_splits
    for split, utterances in corpus_format.read_splits(path, input_type).items():
        for utterance in utterances:
            has_recording = input_type == "audio" and utterance.audio
            recording_path = os.path.normpath(f"{directory}/{utterance.audio}") if has_recording else ""
            yield ListedUtterance(utterance, split, TableRow(path, 0, {}), unicodedata.normalize("NFC", recording_path))


def _list_corpus_names(paths: Sequence[Path]) -> list[str]:
    stems = [_get_stem(path) for path in paths]
    return [f"{stem}-{index + 1}" if stem in stems[1:index] else stem for index, stem in enumerate(stems)]


def _get_stem(path: Path) -> str:
    return Path(path.resolve().name.removesuffix(".gz")).stem


def _get_file_split(path: Path) -> str | None:
    """Return the split that a name such as test-clean stands for, when the splits are given as several corpora."""
    name = find_split_name(path.resolve().parts[-2:] if path.name in _KALDI_FILE_NAMES else [path.resolve().name])
    return name.split.replace("eval", "test") if name else None
