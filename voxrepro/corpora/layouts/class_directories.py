"""A directory of recordings for each class, which becomes their intent. Speech Commands is in this layout."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts.discovery import is_audio_path, walk_visible_files
from voxrepro.corpora.layouts.factory import assign_split_cells
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table import create_row_format
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_SPLIT_LISTS = {"validation_list.txt": "valid", "testing_list.txt": "test"}
_NOISE_DIRECTORY = "_background_noise_/"
_SPEAKER_PATTERN = re.compile(r"(.+)_nohash_\d+")
_LABEL_FILE_PATTERN = re.compile(
    r"(?!.*(readme|licen[cs]e|source|citation)[^/]*$).*\.(txt|csv|tsv|xlsx|parquet|jsonl?|textgrid|stm|trn|srt|vtt)"
)


def matches_format(corpus_path: Path) -> bool:
    """Return whether two sibling directories contain recordings, and are not just the splits of unlabeled ones."""
    names_by_parent: dict[str, set[str]] = {}
    for path in _walk_corpus_files(corpus_path):
        if is_audio_path(path) and "/" in path:
            parent, _, name = path.rpartition("/")[0].rpartition("/")
            names = names_by_parent.setdefault(parent, set())
            if name not in names:
                names.add(name)
                if len(names) > 1 and not all(find_split_name([name]) for name in names):
                    return True
    return False


def _walk_corpus_files(corpus_path: Path) -> Iterator[str]:
    return (path for path in walk_visible_files(corpus_path) if _NOISE_DIRECTORY not in path)


def read_rows(corpus_path: Path, columns: ColumnOverrides) -> list[TableRow]:
    names_by_directory: dict[PurePosixPath, list[str]] = {}
    for path in sorted(_walk_corpus_files(corpus_path)):
        if is_audio_path(path):
            parent, _, name = path.rpartition("/")
            names_by_directory.setdefault(PurePosixPath(parent), []).append(name)
        elif _LABEL_FILE_PATTERN.fullmatch(path.lower()) and path not in _SPLIT_LISTS:
            raise UserError(
                f"{corpus_path / path} may contain the labels of the recordings in {corpus_path}. If it is their "
                "table, pass that file. If the directory names are the classes, move it out of the directory."
            )
    _validate_depth(corpus_path, names_by_directory)
    split_cells = assign_split_cells(
        corpus_path, [*map(corpus_path.joinpath, names_by_directory)], uses_file_names=False
    )
    listed_splits = _read_split_lists(corpus_path, names_by_directory)
    rows = []
    for directory, default_cells in split_cells.items():
        for name in names_by_directory[PurePosixPath(directory.relative_to(corpus_path))]:
            audio_path = f"{directory.name}/{name}"
            speaker = match[1] if (match := _SPEAKER_PATTERN.match(name)) else ""
            cells = {"split": listed_splits.get(audio_path, "train")} if listed_splits else default_cells
            rows.append(
                TableRow(directory, 0, {"audio": audio_path, "intent": directory.name, "speaker": speaker, **cells})
            )
    return rows


def _validate_depth(corpus_path: Path, names_by_directory: dict[PurePosixPath, list[str]]) -> None:
    """Reject a tree in which either of two directories could be a recording's class."""
    has_one_parent = len({directory.parent for directory in names_by_directory}) == 1
    for directory in sorted(names_by_directory, key=lambda directory: -len(directory.parts)):
        if not directory.name or not (has_one_parent or find_split_name(directory.parent.parts)):
            raise UserError(
                f"The class of {corpus_path / directory / names_by_directory[directory][0]} is ambiguous. Put every "
                "recording in CLASS/ or every one in SPLIT/CLASS/, or list them in a table with the columns audio and "
                "intent."
            )


def _list_split_lists(corpus_path: Path) -> list[Path]:
    return [corpus_path / name for name in _SPLIT_LISTS if (corpus_path / name).exists()]


def _read_split_lists(corpus_path: Path, names_by_directory: dict[PurePosixPath, list[str]]) -> dict[str, str]:
    """Return the split of each listed recording. A copy may lack whole classes, whose lines are skipped."""
    class_names = {directory.name for directory in names_by_directory}
    audio_paths = {f"{directory.name}/{name}" for directory, names in names_by_directory.items() for name in names}
    splits: dict[str, str] = {}
    for list_path in _list_split_lists(corpus_path):
        split = _SPLIT_LISTS[list_path.name]
        for line_number, line in enumerate(read_text(list_path).split("\n"), start=1):
            parts = re.split(r"[/\\]", line.strip())[-2:]
            if not line.strip() or (len(parts) == 2 and is_audio_path(parts[1]) and parts[0] not in class_names):
                continue
            if (path := "/".join(parts)) not in audio_paths:
                raise UserError(
                    f"{list_path}, line {line_number}: {line.strip()!r} is not a recording in {corpus_path}. Restore "
                    "it, or remove the line."
                )
            if splits.setdefault(path, split) != split:
                raise UserError(f"{list_path}, line {line_number}: {path} is in both lists. Remove it from one.")
    return splits


FORMAT = create_row_format("a directory for each class", matches_format, read_rows, _list_split_lists)
