"""The report of a run, as a self-contained HTML page."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2

from voxrepro.data.manifest import Utterance, compute_split_statistics
from voxrepro.evaluation.alignments import GAP_SYMBOL, count_errors
from voxrepro.evaluation.audit.findings import Finding
from voxrepro.evaluation.bootstrap import bootstrap_score
from voxrepro.evaluation.confusion import build_confusion_matrix, list_label_pairs
from voxrepro.evaluation.report.breakdowns import compute_breakdowns
from voxrepro.evaluation.report.charts import Chart, build_chart
from voxrepro.evaluation.report.recordings import Recordings
from voxrepro.evaluation.run_results import RunResults
from voxrepro.evaluation.utterance_stats import UtteranceStats
from voxrepro.scoring.task import AlignedPair

_MAX_CONFUSIONS = 20
_MAX_SUSPECTS = 500
_NOISE_SUFFIX = re.compile(r"_(-?\d+db|in_noise)$")


@dataclass(frozen=True)
class ReportContext:
    """The inputs of a report, apart from the results. A section is omitted if its input is."""

    name: str  # of the recipe or the model
    metrics: Mapping[str, Any]
    commit: str | None = None
    recordings: Recordings | None = None
    train_utterances: Sequence[Utterance] | None = None
    findings: Sequence[Finding] = ()  # of the audit, most suspect first
    history: Mapping[str, Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_generated: bool = False  # the validation and test splits are synthetic
    is_from_sentences: bool = False  # speech was synthesized from the user's sentences


class ListEntry(NamedTuple):
    """An utterance in a filterable list, as the macro `utterance_list` in page.html shows it."""

    utterance: Utterance
    alignment: list[AlignedPair]
    score: float | None
    notes: Sequence[str] = ()


def render_report(results: RunResults, context: ReportContext) -> str:
    task = results.task
    errors = _list_errors(results)
    confusions = count_errors(aligned_pair for entry in errors for aligned_pair in entry.alignment)
    stats = UtteranceStats.collect_pairs(results.corpus_name, task, results.test.pairs)
    grouping = stats.get_default_grouping()
    group_ids = stats.get_group_ids(grouping)
    splits = {
        "train": context.train_utterances,
        "valid": results.valid.utterances if results.valid else None,
        "test": results.test.utterances,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        run=context,
        **_group_metric_keys(context.metrics),
        headline_metrics=task.headline_metrics,
        grouping=grouping,
        intervals={name: bootstrap_score(fractions, group_ids) for name, fractions in stats.ratios.items()},
        charts=_build_training_charts(context.history) if context.history else [],
        breakdowns=compute_breakdowns(task, results.test.pairs, context.train_utterances),
        matrix=build_confusion_matrix(list_label_pairs(results)),
        confusions=confusions.most_common(_MAX_CONFUSIONS),
        gap_symbol=GAP_SYMBOL,
        errors=errors,
        suspects=_list_suspects(context.findings, splits),
        split_statistics={
            split: compute_split_statistics(utterances) for split, utterances in splits.items() if utterances
        },
        settings={section: json.dumps(values, ensure_ascii=False) for section, values in context.settings.items()},
    )


def _list_errors(results: RunResults) -> list[ListEntry]:
    """Return every test utterance with an error, by descending confidence, and then by descending error count."""
    entries = [
        ListEntry(utterance, results.task.align_tokens((utterance, output)), results.test.confidences.get(utterance.id))
        for utterance, output in results.test.pairs
    ]
    errors = [entry for entry in entries if count_errors(entry.alignment)]
    return sorted(errors, key=lambda entry: (entry.score or 0, count_errors(entry.alignment).total()), reverse=True)


def _list_suspects(findings: Sequence[Finding], splits: Mapping[str, Sequence[Utterance] | None]) -> list[ListEntry]:
    utterances = {utterance.id: utterance for split in splits.values() for utterance in split or ()}
    return [
        ListEntry(
            utterances.get(finding.id) or Utterance(finding.id, text=finding.text),  # a sentence dropped from training
            finding.alignment,
            finding.score,
            [finding.split, *finding.notes],
        )
        for finding in [finding for finding in findings if finding.is_suspect][:_MAX_SUSPECTS]
    ]


def _group_metric_keys(metrics: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """Return the columns and rows of the score tables. The suffix of the test split is the empty string."""
    split_suffixes = tuple(key.removeprefix("utterances") for key in metrics if key.startswith("utterances"))
    noise_suffixes = tuple(dict.fromkeys(match[0] for match in map(_NOISE_SUFFIX.search, metrics) if match))
    names = dict.fromkeys(key.removesuffix("_valid") for key in metrics if key != "corpus")
    return {
        "split_suffixes": split_suffixes,
        "noise_suffixes": [suffix for suffix in noise_suffixes if suffix not in split_suffixes],
        "metric_names": [name for name in names if not name.endswith(split_suffixes[1:] + noise_suffixes)],
    }


def _build_training_charts(history: Mapping[str, Any]) -> list[Chart]:
    epochs = history["epochs"]
    keys_by_title = {
        "Loss": ["train/loss", "valid/loss"],
        "Validation scores (%)": [key for key in epochs[0] if key.startswith("valid/") and "loss" not in key],
        "Learning rate": [key for key in epochs[0] if key.endswith("lr")],
    }
    return [
        build_chart(title, {key: [epoch[key] for epoch in epochs] for key in keys}, history["best_epoch"])
        for title, keys in keys_by_title.items()
    ]
