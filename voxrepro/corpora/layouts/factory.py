"""The format of a layout whose listings are in one file or directory for each split, or for each part of a split."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides, CorpusFormat
from voxrepro.corpora.layouts.discovery import update_cells
from voxrepro.corpora.layouts.split_names import find_split_name
from voxrepro.corpora.table import create_row_format
from voxrepro.corpora.table_reader import TableRow
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


def create_layout(
    title: str,
    find_listings: Callable[[Path], list[Path]],
    read_listing: Callable[[Path, ColumnOverrides], Iterable[TableRow]],
    *,
    matches_format: Callable[[Path], bool] | None = None,
    list_extra_files: Callable[[Path], Iterable[Path]] = lambda listing_path: [],
    uses_file_names: bool = True,
) -> CorpusFormat:
    """Return the format that joins the rows of all listings, each in the split that its path names.

    `matches_format` defaults to whether there are any listings. `list_extra_files` returns the other files that
    `read_listing` reads. Without `uses_file_names`, only a directory can name a split.
    """

    def read_rows(corpus_path: Path, columns: ColumnOverrides) -> list[TableRow]:
        cells_by_listing = assign_split_cells(corpus_path, find_listings(corpus_path), uses_file_names)
        rows_by_listing = [
            [_fill_cells(row, cells) for row in read_listing(listing_path, columns)]
            for listing_path, cells in cells_by_listing.items()
        ]
        if not cells_by_listing:
            raise UserError(f"{corpus_path} is not {title}. Check the path.")
        for listing_path, rows in zip(cells_by_listing, rows_by_listing, strict=True):
            if not rows:
                raise UserError(f"{listing_path} lists no utterances. Restore its content, or remove the file.")
        return _drop_ambiguous_ids(list(_join_listings(rows_by_listing)))

    def list_listings(corpus_path: Path) -> list[Path]:
        return [path for listing in find_listings(corpus_path) for path in (listing, *list_extra_files(listing))]

    return create_row_format(
        title, matches_format or (lambda path: bool(find_listings(path))), read_rows, list_listings
    )


def assign_split_cells(corpus_path: Path, paths: list[Path], uses_file_names: bool) -> dict[Path, dict[str, str]]:
    """Return the `split` and `subset` cells of each path that is to be read. They are absent if there is one split."""
    depth = len(corpus_path.parts)
    names = {path: find_split_name(path.parts[depth : None if uses_file_names else -1]) for path in paths}
    splits = {name.split for name in names.values() if name}
    unnamed_paths = [path for path, name in names.items() if not name]
    if not splits or (len(splits) == 1 and not unnamed_paths):
        return {path: {} for path in paths}
    if splits == {"train"}:
        raise UserError(
            f"{unnamed_paths[0]} has no split in its path, while others in {corpus_path} are named train. Put train, "
            "valid or test in its name, or move it out of the directory."
        )
    if "train" in splits and unnamed_paths:
        log.warning(
            "%s: %d file(s), such as %s, are not read, since their paths do not contain train, valid or test.",
            *(corpus_path, len(unnamed_paths), unnamed_paths[0].relative_to(corpus_path)),
        )
    eval_split = "valid" if "test" in splits and "valid" not in splits else "test"
    cells_by_path = {
        path: {"split": name.split.replace("eval", eval_split), "subset": name.subset} if name else {"split": "train"}
        for path, name in names.items()
        if name or "train" not in splits
    }
    test_subsets = {cells["subset"] for cells in cells_by_path.values() if cells["split"] == "test"}
    for cells in cells_by_path.values():
        if cells["split"] != "test" or len(test_subsets) == 1 or cells["subset"] == "test":
            cells.pop("subset", None)
    return cells_by_path


def _fill_cells(row: TableRow, defaults: dict[str, str]) -> TableRow:
    return update_cells(row, **{name: value for name, value in defaults.items() if not row.cells.get(name)})


def _join_listings(rows_by_listing: list[list[TableRow]]) -> Iterator[TableRow]:
    """Yield the rows, except copies of another listing's, as in a train.csv that merges the other train-*.csv."""
    listing_indices: dict[tuple[str, ...], int] = {}
    has_subset = [any("subset" in row.cells for row in rows[:1]) for rows in rows_by_listing]
    for index in sorted(range(len(rows_by_listing)), key=lambda index: not has_subset[index]):
        for row in rows_by_listing[index]:
            if audio_path := row.cells.get("audio"):
                cells = [f"{name}={cell}" for name, cell in row.cells.items() if name not in ("id", "audio", "subset")]
                key = (os.path.normpath(row.table_path.parent / audio_path), *sorted(cells))
                if listing_indices.setdefault(key, index) != index:
                    continue
            yield row


def _drop_ambiguous_ids(rows: list[TableRow]) -> list[TableRow]:
    """Return the rows without their ids if two listings share one, as when each numbers its rows from 0."""
    paths_by_id: dict[str, Path] = {}
    for row in rows:
        if row.cells.get("id") and paths_by_id.setdefault(row.cells["id"], row.table_path) != row.table_path:
            return [update_cells(row, id="") for row in rows]
    return rows
