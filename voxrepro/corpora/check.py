"""The `check` command's report: a corpus's statistics, and every problem that a pipeline would meet with it."""

__lazy_modules__ = ["voxrepro.corpora.fetch"]  # it imports requests, which takes 0.1 s

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from voxrepro import corpora
from voxrepro.corpora import detect_format, get_format
from voxrepro.corpora.base import NO_OVERRIDES, ColumnOverrides
from voxrepro.corpora.fetch import download_missing_files
from voxrepro.corpora.issues import ValidationIssue
from voxrepro.corpora.labels import LabelCounts, LabelSummary
from voxrepro.corpora.layouts.hassil import HASSIL_FORMAT
from voxrepro.corpora.manifest_writer import create_row_locator
from voxrepro.corpora.overlap import SplitOverlap, find_sentence_overlaps, find_speaker_overlaps
from voxrepro.corpora.preparation import ValidatedCorpus, validate_splits
from voxrepro.corpora.reading import detect_input_type, read_corpus, select_format
from voxrepro.corpora.table import InvalidRowsError
from voxrepro.data.manifest import Splits, compute_split_statistics
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback, ignore_progress

CheckReport = dict[str, Any]

_MAX_LISTED_LABELS = 200


def check_corpus(
    paths: Path | Sequence[Path],
    format_name: str | None = None,
    progress: ProgressCallback = ignore_progress,
    columns: ColumnOverrides = NO_OVERRIDES,
) -> CheckReport:
    """Return the object that `voxrepro check --json` prints. `format_name`, if given, is that of the first path."""
    paths = [paths] if isinstance(paths, Path) else paths
    with _capture_warnings() as warnings:
        try:
            format_name = format_name or detect_format(paths[0])
            corpus = _validate_corpus(paths, format_name, columns, progress)
        except UserError as error:
            issue = ValidationIssue(str(error), [], is_fatal=True)
            corpus = ValidatedCorpus({}, {}, LabelSummary({}, {}, [], []), [issue])
    problems = list(dict.fromkeys(warnings))  # a table may have been read more than once
    is_usable = not any(issue.is_fatal for issue in corpus.issues)
    if not is_usable:
        for path in filter(_is_listing_file, paths):
            problems.append(f"{path} seems to be part of a corpus. Pass its directory: {path.parent}")
    for issue in corpus.issues:
        problems += [issue.summary, *issue.details]
    splits = corpus.listed_splits
    return {
        "format": format_name,
        "usable": is_usable,
        "splits": {split: compute_split_statistics(utterances) for split, utterances in splits.items()},
        "shared": {
            "speakers": _count_shared_values(find_speaker_overlaps(splits)),
            "sentences": _count_shared_values(find_sentence_overlaps(splits)),
        },
        "intents": corpus.labels.intents,
        "slots": corpus.labels.slots,
        "problems": problems,
    }


def format_check_report(report: CheckReport) -> str:
    lines = [f"Format: {report['format'] or 'unknown'}"]
    if report["splits"]:
        lines.append(f"{'':<6}{'utterances':>11}{'hours':>9}{'speakers':>10}")
    for split, statistics in report["splits"].items():
        hours = statistics["seconds"] / 3600
        lines.append(f"{split:<6}{statistics['utterances']:>11,}{hours:>9.2f}{statistics['speakers'] or '-':>10}")
    for value_type, counts in report["shared"].items():
        if counts:
            pair_counts = ", ".join(f"{split_pair.replace('_', '/')} {count}" for split_pair, count in counts.items())
            lines.append(f"Shared {value_type}: {pair_counts}")
    lines += _format_label_counts("Intents", report["intents"]) + _format_label_counts("Slots", report["slots"])
    lines.append("Problems:" if report["problems"] else "No problems.")
    lines += [f"  {problem}" for problem in report["problems"]]
    if not report["usable"]:
        lines.append("It cannot be used as it is.")
    elif any(statistics["seconds"] for statistics in report["splits"].values()):
        lines.append("It can be used.")
    else:
        lines.append("It can be used. It has no recordings: a speech recipe such as slurp_whisper synthesizes them.")
    return "\n".join(lines)


def _format_label_counts(title: str, counts: LabelCounts) -> list[str]:
    if not counts:
        return []
    entries = [f"{label} {sum(split_counts.values()):,}" for label, split_counts in counts.items()]
    if len(entries) > _MAX_LISTED_LABELS:
        entries[_MAX_LISTED_LABELS:] = [f"and {len(entries) - _MAX_LISTED_LABELS:,} more, which --json lists"]
    return [f"{title} ({len(counts):,}): {', '.join(entries)}"]


def _validate_corpus(
    paths: Sequence[Path], format_name: str | None, columns: ColumnOverrides, progress: ProgressCallback
) -> ValidatedCorpus:
    corpus_format = select_format(paths, format_name)
    input_type = detect_input_type(paths, columns, format_name)
    for path, name in zip(paths, [format_name, *map(detect_format, paths[1:])], strict=True):
        if name and get_format(name).needs_download(path):
            download_missing_files(name, path, progress)
    issues = []
    empty_splits: Splits = {}
    try:
        splits = read_corpus(paths, input_type, columns, format_name)
    except InvalidRowsError as error:
        # A split may be empty only because its rows are invalid, so it is listed but not validated.
        empty_splits = {split: [] for split in error.valid_splits}
        splits = {split: utterances for split, utterances in error.valid_splits.items() if utterances}
        issues.append(ValidationIssue("These rows are not counted:", error.error_messages, is_fatal=True))
    corpus = validate_splits(
        splits,
        get_audio_directory(paths[0]),
        corpus_format.max_seconds,
        input_type,
        progress,
        corpus_format.facts.is_benchmark,
        create_row_locator(paths, input_type, columns, format_name),
    )
    # A grammar is meant for speech recipes, which accept a filler that is not in the sentence, such as a value's `out`.
    is_grammar = format_name == HASSIL_FORMAT
    issues += [issue for issue in corpus.issues if not (is_grammar and issue.is_recipe_specific)]
    return corpus._replace(listed_splits=empty_splits | corpus.listed_splits, issues=issues)


def _is_listing_file(path: Path) -> bool:
    return path.is_file() and detect_format(path.parent, lambda candidate: candidate.has_listing_files) is not None


def _count_shared_values(overlaps: list[SplitOverlap]) -> dict[str, int]:
    return {f"{overlap.first_split}_{overlap.second_split}": len(overlap.shared_values) for overlap in overlaps}


@contextmanager
def _capture_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the warnings of this package, which are then not logged."""
    messages: list[str] = []

    class CapturingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger = logging.getLogger(corpora.__name__)
    handler = CapturingHandler(logging.WARNING)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
