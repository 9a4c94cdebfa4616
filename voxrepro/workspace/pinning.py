"""Pinning a local corpus, and deciding between this machine's copy of it and the labels that the commit pins.

DVC cannot tell a table that the user has edited from one that is newer than the commit which is checked out. So each
workspace records the last pin that this machine's copy matched: its base. An edit is pinned only on top of that base.
"""

import logging
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from voxrepro.corpora.table import read_rows
from voxrepro.data.manifest import Splits
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.corpus_hashes import (
    find_missing_source,
    hash_all_files,
    hash_label_files,
    matches_labels,
    matches_pin,
)
from voxrepro.workspace.corpus_source import read_source
from voxrepro.workspace.directory_links import list_unwatched_sources
from voxrepro.workspace.dvc_cache import DVCCache
from voxrepro.workspace.git import run_git
from voxrepro.workspace.layout import LOCAL_PATHS_FILE, STATE_DIRECTORY, Corpus, Workspace
from voxrepro.workspace.params import TABLE_FORMAT
from voxrepro.workspace.pin_file import CorpusPin, format_pin, read_pin
from voxrepro.workspace.yaml_editing import dump_yaml

log = logging.getLogger(__name__)

_MAX_COUNTED_LABELS = 500
_EMBEDDED_AUDIO_SUFFIXES = (".parquet", ".arrow")
_COPIED_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")  # the other formats can hold more than one table


class LabelChoice(NamedTuple):
    """The pin that a run uses, and the label files for DVC to watch. Without any, the pinned copies stand in."""

    pin: CorpusPin
    watched_paths: list[Path]


def select_labels(workspace: Workspace, corpus: Corpus) -> LabelChoice:
    """Return a new pin if the user has edited the pinned files, and otherwise the commit's."""
    if not (pin := read_pin(workspace, corpus)):
        raise UserError(f"{corpus.pin_path} is missing. Run `voxrepro pin {corpus.name}`, and add that file to git.")
    base = _read_base(workspace, corpus)
    if missing_path := find_missing_source(corpus):
        if base:
            raise UserError(f"{missing_path} does not exist. {_describe_relocation(corpus)}")
        log.info(f"{missing_path} does not exist, so the pinned labels are used. {_describe_relocation(corpus)}")
        return LabelChoice(pin, [])

    paths, hashes = hash_label_files(corpus)
    is_temporary = workspace.main_root != workspace.root
    is_editable = not is_temporary and _is_branch_tip(workspace.root)
    has_same_links = len(hashes) == len(pin.label_files)
    is_pinned = matches_pin(corpus, pin)
    if is_pinned or (is_editable and base == pin and has_same_links):
        if not (is_pinned and pin.all_files):
            pin = build_pin(corpus)
        write_file_atomically(_get_base_path(workspace, corpus), format_pin(pin))
        _cache_label_files(workspace, paths, hashes)
        return LabelChoice(pin, paths)

    changed_part = "files" if hashes == pin.label_files else "labels"
    difference = f"The {changed_part} of {corpus.source_path} differ from those that {corpus.pin_path} pins"
    remedy = f"To use yours, run: voxrepro pin {corpus.name}"
    if is_editable and base and not matches_pin(corpus, base):
        cause = "a label file was added or removed" if base == pin else "your edit started from another version"
        raise UserError(f"{difference}, and {cause}. {remedy}\nTo use the pinned ones, undo your edit.")
    log.warning(f"{difference}. The pinned labels are used. " + ("" if is_temporary else remedy))
    # Copies keep dvc.lock unchanged, but hide later edits from DVC. So they are only for a commit that the user visits.
    is_visit = not is_editable and base != pin
    return LabelChoice(pin, paths if has_same_links and not is_visit else [])


def require_pinned_source(workspace: Workspace, corpus: Corpus) -> None:
    """Raise UserError unless this machine's copy of the corpus has exactly the pinned labels and recordings."""
    if not corpus.entry.is_local:
        return
    pull_command = f"dvc pull pipelines/corpora/{corpus.name}/dvc.yaml"
    if missing_path := find_missing_source(corpus):
        raise UserError(
            f"The manifests of {corpus.name} have to be made from {missing_path}, which does not exist. "
            f"{_describe_relocation(corpus)}\nIf they were pushed with this version of the code, run: {pull_command}"
        )
    pin = read_pin(workspace, corpus)
    if not (pin and pin.all_files and matches_pin(corpus, pin)):
        changed_part = "files" if matches_labels(corpus, pin) else "labels"
        raise UserError(
            f"The manifests of {corpus.name} have to be made, but the {changed_part} of "
            f"{corpus.source_path} differ from those that {corpus.pin_path} pins. Restore them, or fetch the pinned "
            f"manifests with `{pull_command}`. To use the corpus as it is now, run: voxrepro pin {corpus.name}"
        )


def copy_tables(corpus: Corpus, output_directory: Path) -> None:
    """Copy each table that contains nothing but what its manifests do, since DVC pushes the copy."""
    output_directory.mkdir(parents=True)
    for index, (format_name, path) in enumerate(corpus.list_sources()):
        is_plain_table = format_name == TABLE_FORMAT and path.suffix.lower() in _COPIED_SUFFIXES
        if is_plain_table and not any(row.unused_names for row in read_rows(path, corpus.entry.columns)):
            shutil.copyfile(path, output_directory / f"{index}{path.suffix}")  # its own name differs between machines
    if not any(output_directory.iterdir()):
        (output_directory / "README.txt").write_text("Only a plain-text table with no unused column is copied here.\n")


def build_pin(corpus: Corpus) -> CorpusPin:
    hashes = hash_label_files(corpus)[1]
    counts = _count_labels(read_source(corpus.entry, corpus.source_paths))
    return CorpusPin(label_files=hashes, all_files=hash_all_files(corpus), counts=counts)


def plan_pin(workspace: Workspace, corpus: Corpus, is_complete: bool = False) -> Workspace:
    """Return the workspace with the corpus pinned as it is now.

    Unless `is_complete`, the recordings are left to the fetch stage, but for a small corpus that has no label links.
    """
    if missing_path := find_missing_source(corpus):
        raise UserError(f"{missing_path} does not exist. {_describe_relocation(corpus)}")
    pin = CorpusPin(label_files=hash_label_files(corpus)[1])
    if is_complete or not (pin.label_files or list_unwatched_sources(workspace, corpus)):
        pin = build_pin(corpus)
    files = dict.fromkeys([corpus.pin_path, _get_base_path(workspace, corpus)], format_pin(pin))
    return _plan_link_removal(workspace, corpus).add_pending_files(files)


def plan_missing_pins(workspace: Workspace) -> Workspace:
    """Return the workspace with a pin for each local corpus that has none and is on this machine."""
    for corpus in map(workspace.get_corpus, workspace.corpus_entries):
        if corpus.entry.is_local and workspace.read_file(corpus.pin_path) is None:
            with suppress(UserError):  # its fetch stage reports that, and no other recipe is blocked
                workspace = plan_pin(workspace, corpus)
    return workspace


def plan_local_paths(workspace: Workspace, corpus: Corpus, paths: list[str]) -> Workspace:
    """Return the workspace with `paths` as this machine's paths of the corpus's sources."""
    sources = corpus.entry.sources
    if len(paths) != len(sources):
        raise UserError(f"Give one path for each source of {corpus.name}, in this order: {', '.join(sources)}")
    local_paths = workspace.local_paths | dict(zip(sources, paths, strict=True))
    content = dump_yaml({source: path for source, path in local_paths.items() if source != path})
    workspace = workspace.add_pending_files({workspace.root / LOCAL_PATHS_FILE: content})
    for located in map(workspace.get_corpus, workspace.corpus_entries):
        if set(located.entry.sources).isdisjoint(sources):
            continue
        pin = read_pin(workspace, located)
        base = format_pin(pin) if pin and matches_pin(located, pin) else None
        files = dict.fromkeys(located.directory_link_paths) | {_get_base_path(workspace, located): base}
        workspace = _plan_link_removal(workspace, located).add_pending_files(files)
    return workspace


def has_pinned_labels(workspace: Workspace, corpus: Corpus) -> bool:
    return matches_labels(corpus, read_pin(workspace, corpus))


def has_pinned_files(workspace: Workspace, corpus: Corpus) -> bool:
    pin = read_pin(workspace, corpus)
    return bool(pin and matches_pin(corpus, pin))


def is_unlocated(workspace: Workspace, corpus: Corpus) -> bool:
    """Return whether this workspace has never had the corpus, as in a teammate's clone."""
    return bool(corpus.entry.is_local and find_missing_source(corpus) and _read_base(workspace, corpus) is None)


def _cache_label_files(workspace: Workspace, paths: list[Path], hashes: list[str]) -> None:
    """Keep the label files on this machine, to stand in for the links when this commit is checked out again."""
    cache = DVCCache(workspace.root)
    for path, md5 in zip(paths, hashes, strict=True):
        if path.suffix.lower() not in _EMBEDDED_AUDIO_SUFFIXES:
            cache.add_file(path, md5)


def _plan_link_removal(workspace: Workspace, corpus: Corpus) -> Workspace:
    """Return the workspace without the links and copies that do not lead to the corpus, so that `fetch` runs again."""
    label_paths = [] if find_missing_source(corpus) else hash_label_files(corpus)[0]
    links = corpus.get_link_path(0).parent.glob("[0-9]*")
    stale_links = [link for link in links if not (link.is_symlink() and link.readlink() in label_paths)]
    return workspace.add_pending_files(dict.fromkeys(stale_links))


def _describe_relocation(corpus: Corpus) -> str:
    return f"To give this machine's path, run: voxrepro locate {corpus.name} PATH"


def _count_labels(splits: Splits) -> dict[str, dict[str, int]]:
    """Return the numbers of utterances and words by split, and of utterances by intent and by slot type."""
    utterances = [utterance for split in splits.values() for utterance in split]
    counts = {
        "utterances": Counter({split: len(splits[split]) for split in splits}),
        "words": Counter({split: sum(len(utterance.text.split()) for utterance in splits[split]) for split in splits}),
        "intents": Counter(utterance.intent for utterance in utterances if utterance.intent),
        "slots": Counter(entity.type for utterance in utterances for entity in utterance.entities),
    }
    return {
        name: dict(sorted(counter.items()))
        for name, counter in counts.items()
        if counter.total() and len(counter) <= _MAX_COUNTED_LABELS
    }


def _get_base_path(workspace: Workspace, corpus: Corpus) -> Path:
    return workspace.root / STATE_DIRECTORY / "bases" / f"{corpus.name}.yaml"


def _read_base(workspace: Workspace, corpus: Corpus) -> CorpusPin | None:
    path = _get_base_path(workspace, corpus)
    return CorpusPin(**workspace.read_yaml(path)) if workspace.read_file(path) else None


def _is_branch_tip(root: Path) -> bool:
    """Return whether a branch points at HEAD. `dvc exp run` detaches HEAD, so that being detached says nothing."""
    return run_git(root, "for-each-ref", "--points-at", "HEAD", "refs/heads") != ""  # None before the first commit
