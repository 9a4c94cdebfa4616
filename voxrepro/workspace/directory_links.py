"""The symlink through which DVC sees a corpus's recordings, and its label files if they are too many to link each.

DVC hashes the linked directory, so a .dvcignore beside the link excludes the files that are not the corpus's. The hash
is then the same for every copy of the corpus.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from voxrepro.corpora.fingerprint import list_local_files
from voxrepro.data.audio import AUDIO_SUFFIXES
from voxrepro.data.audio_paths import resolve_audio_file
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.workspace.corpus_hashes import find_missing_source, hash_label_files, matches_labels, matches_pin
from voxrepro.workspace.corpus_source import read_previous_manifests
from voxrepro.workspace.layout import Corpus, Workspace
from voxrepro.workspace.pin_file import CorpusPin

MAX_FILE_COUNT = 20_000  # `dvc status` reads the metadata of each
MAX_GIGABYTES = 4  # DVC hashes them again in each --temp or --queue run
_MAX_IGNORED_COUNT = 200  # DVC matches each file against each pattern; any further files are hashed too


class WatchedDirectory(NamedTuple):
    """A directory for DVC to hash, and the relative paths of the files in it that the hash leaves out."""

    path: Path
    ignored_names: list[str]


def find_watched_directories(workspace: Workspace, corpus: Corpus, pin: CorpusPin) -> list[WatchedDirectory | None]:
    """Return for each source the directory through which DVC sees the files that have no link of their own."""
    path_lists = _list_unlinked_files(corpus) if matches_labels(corpus, pin) else [[] for _ in corpus.source_paths]
    if len(path_lists) == 1 and not matches_pin(corpus, pin):
        # With the commit's recordings in place of this machine's, an added one leaves dvc.lock unchanged.
        label_paths = [path for path in path_lists[0] if not path.lower().endswith(tuple(AUDIO_SUFFIXES))]
        path_lists = [label_paths + _list_pinned_recordings(workspace, corpus)]
    sources = zip(corpus.source_paths, path_lists, strict=True)
    return [_find_directory(workspace, source_path, paths) for source_path, paths in sources]


def list_unwatched_sources(workspace: Workspace, corpus: Corpus) -> list[Path]:
    """Return the sources on this machine with a file whose change DVC would not notice."""
    if find_missing_source(corpus):
        return []
    sources = zip(corpus.source_paths, _list_unlinked_files(corpus), strict=True)
    return [path for path, names in sources if names and not _find_directory(workspace, path, names)]


def write_ignore_file(corpus: Corpus, directories: list[WatchedDirectory | None]) -> None:
    """Write the .dvcignore beside the links to `directories`, of which there is one for each source."""
    lines = []
    for link_path, directory in zip(corpus.directory_link_paths, directories, strict=True):
        names = [re.sub(r"([^\w/])", r"\\\1", name) for name in directory.ignored_names] if directory else []
        lines += [f"/{link_path.name}/{pattern}\n" for pattern in ["**/.*", *names]]
    write_file_atomically(corpus.get_link_path(".dvcignore"), "".join(lines))


def _list_unlinked_files(corpus: Corpus) -> list[list[str]]:
    """Return for each source the files that DVC can see only through a directory."""
    linked_names = {os.path.normpath(path) for path in hash_label_files(corpus)[0]}
    entry = corpus.entry
    return [
        [name for name in list_local_files(*source, entry.columns, entry.input) if name not in linked_names]
        for source in corpus.list_sources()
    ]


def _list_pinned_recordings(workspace: Workspace, corpus: Corpus) -> list[str]:
    """Return the recordings of the commit's manifests that exist on this machine."""
    splits = read_previous_manifests(workspace, corpus) if corpus.entry.input == "audio" else {}
    names = {utterance.audio for split in splits.values() for utterance in split if utterance.audio}
    directory = corpus.audio_directory.resolve()
    return [os.path.normpath(path) for name in names if (path := resolve_audio_file(directory / name)).is_file()]


def _find_directory(workspace: Workspace, source_path: Path, paths: Collection[str]) -> WatchedDirectory | None:
    """Return the directory that contains `paths`, or None if it is too large or DVC would not find them all in it."""
    if not paths and not source_path.is_dir():
        return None
    directory = Path(os.path.commonpath({path.rpartition(os.sep)[0] or os.sep for path in paths} or [source_path]))
    if source_path.is_dir() and (not paths or directory.is_relative_to(source_path.resolve())):
        directory = source_path.resolve()
    if (workspace.main_root / "data").resolve().is_relative_to(directory.resolve()):
        return None  # it would contain its own link
    found_paths: list[str] = []
    for parent, subdirectories, names in os.walk(directory):
        found_paths += [f"{parent}{os.sep}{name}" for name in names if not name.startswith(".")]
        if ".dvc" in subdirectories or len(found_paths) > MAX_FILE_COUNT:  # DVC skips another DVC project
            return None
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
    ignored_paths = sorted(filter(str.isprintable, set(found_paths).difference(paths)))[:_MAX_IGNORED_COUNT]
    hashed_paths = set(found_paths).difference(ignored_paths)
    if not (hashed_paths.issuperset(paths) and all(os.access(path, os.R_OK) for path in hashed_paths)):
        return None
    if sum(map(os.path.getsize, hashed_paths)) > MAX_GIGABYTES * 10**9:
        return None
    return WatchedDirectory(directory, [Path(path).relative_to(directory).as_posix() for path in ignored_paths])
