"""Turning the paths that `voxrepro add` is given into validated entries of params.yaml."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from voxrepro.config.recipe import RecipeSettings, TargetType
from voxrepro.corpora import detect_format, get_format
from voxrepro.corpora.fetch import list_downloads
from voxrepro.data.manifest import HELD_OUT, UNSEEN, Splits
from voxrepro.data.selection import require_target
from voxrepro.utils.errors import MissingDownloadError, UserError
from voxrepro.workspace.corpus_source import read_source
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.params import DOWNLOAD, NONE, SAMPLE, CorpusEntry

_LABEL_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,31}"
_RESERVED_LABELS = ("train", "valid", "test", UNSEEN, HELD_OUT, "in_noise", "strict", "pretrained")


def describe_speech_corpus(
    workspace: Workspace, settings: RecipeSettings, sources: Sequence[str], columns: Mapping[str, str]
) -> CorpusEntry:
    """Return the corpus's entry. A path that matches no format gets the recipe's, whose loader names the error."""
    if (len(sources) > 1 or columns) and (keyword := next((name for name in sources if not _is_path(name)), None)):
        raise UserError(f"--corpus {keyword} takes no --column and no second --corpus. Give the path of a copy.")
    paths = [workspace.resolve_source(source).resolve() for source in sources]
    if len(set(paths)) < len(paths):
        raise UserError(f"--corpus names one corpus twice: {', '.join(sources)}. Give each once.")
    formats = {
        source: (detect_format(path, lambda candidate: candidate.is_speech) if _is_path(source) else None)
        or settings.reference_corpus
        for source, path in zip(sources, paths, strict=True)
    }
    format_name = formats.pop(sources[0])
    return CorpusEntry(
        format=format_name, input=settings.data.input, source=sources[0], more_sources=formats, columns=dict(columns)
    )


def describe_test_set(
    workspace: Workspace, settings: RecipeSettings, label: str, source: str, corpus: CorpusEntry, splits: Splits
) -> CorpusEntry:
    """Return the validated entry of a further test set for `corpus`, whose columns it has if it can be read so."""
    subsets = {subset for utterance in splits.get("test", []) for subset in utterance.subsets}
    if not re.fullmatch(_LABEL_PATTERN, label):
        raise UserError(f"'{label}' cannot label a test set. Start with a letter, and use only letters, digits and _.")
    if label.lower() in (*_RESERVED_LABELS, *subsets):
        raise UserError(f"Other scores already end in _{label}. Give the test set another label.")
    if not _is_path(source):
        raise UserError(f"--test {label}={source}: give the path of a table or a directory.")
    entry = describe_speech_corpus(workspace, settings, [source], {}).model_copy(update={"is_test_set": True})
    if corpus.columns:
        with suppress(UserError):
            renamed_entry = entry.model_copy(update={"columns": corpus.columns})
            check_corpus(workspace, renamed_entry, [settings.scored_target])
            return renamed_entry
    check_corpus(workspace, entry, [settings.scored_target])
    return entry


def check_corpus(workspace: Workspace, corpus: CorpusEntry, targets: Sequence[TargetType] = ()) -> Splits:
    """Return the splits, if they are local. Raise UserError if the corpus is missing, invalid or lacks a target."""
    if corpus.source == DOWNLOAD:
        list_downloads(corpus.format, corpus.input)
    if corpus.source in (SAMPLE, DOWNLOAD) or (corpus.source == NONE and not targets):
        return {}
    for source in corpus.sources:
        if not workspace.resolve_source(source).exists():
            raise UserError(f"{source} does not exist. Give a table or a directory, or sample, or download.")
    try:
        splits = read_source(corpus, list(map(workspace.resolve_source, corpus.sources)))
    except MissingDownloadError:
        return {}
    utterances = [utterance for split in splits.values() for utterance in split]
    for target in targets if corpus.recording_source_count else ():
        require_target(utterances, target, get_format(corpus.format).facts, corpus.source)
    return splits


def _is_path(source: str) -> bool:
    return source not in (SAMPLE, DOWNLOAD)
