"""`voxrepro compare`: the scores of any number of runs, and their paired differences from the first."""

import json
import logging
from collections.abc import Sequence
from typing import Any, Literal

from voxrepro.evaluation.bootstrap import ConfidenceInterval
from voxrepro.evaluation.table_formats import Bold, Code, Table, format_csv, format_latex, format_markdown
from voxrepro.evaluation.utterance_stats import Grouping
from voxrepro.workspace.comparison.pairing import PairedRuns, score_runs
from voxrepro.workspace.comparison.run_groups import RunGroup, Score, compute_scores, group_runs, select_clusters
from voxrepro.workspace.comparison.runs import Run, load_runs
from voxrepro.workspace.data_diff import compare_splits, format_counts
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.params import SAMPLE_SUFFIX

log = logging.getLogger(__name__)

_MAX_SETTING_COLUMNS = 3  # more settings get a table of their own

type _GroupScores = Sequence[tuple[RunGroup, dict[str, Score]]]


def compare_runs(
    workspace: Workspace,
    names: Sequence[str],
    grouping: Grouping | None = None,
    split: str = "test",
    output_format: Literal["markdown", "csv", "latex"] = "markdown",
    max_listed_count: int = 10,
) -> str:
    """Return the comparison of `names`, each of which is RECIPE, REVISION or REVISION:RECIPE.

    Two runs in Markdown get a row for each metric, and up to `max_listed_count` fixed and broken predictions each.
    """
    runs = load_runs(workspace, names)
    paired_runs = score_runs(runs, split)
    is_pair = len(runs) == 2 and output_format == "markdown"
    groups = group_runs(runs, merges_seeds=not is_pair)
    grouping, cluster_ids = select_clusters(paired_runs, grouping)
    scores = list(zip(groups, compute_scores(groups, paired_runs, cluster_ids), strict=True))
    notes = [
        _describe_method(groups, paired_runs, split, grouping, cluster_ids, is_pair),
        *_describe_data_changes(groups, paired_runs, split),
    ]
    if output_format == "csv":
        log.info("\n".join(notes))
        return format_csv(_build_csv_table(scores))
    if output_format == "latex":
        return "\n".join([*map(format_latex, _build_group_tables(scores)), *(f"% {note}" for note in notes)])
    if not is_pair:
        return "\n\n".join([*map(format_markdown, _build_group_tables(scores)), *notes])

    if len(seed_groups := group_runs(runs)) == 1:
        [seed_scores] = compute_scores(seed_groups, paired_runs, cluster_ids)
        means = ", ".join(f"`{name}` {_format_mean(score)}" for name, score in seed_scores.items())
        notes.append(f"A and B differ only in seed. Mean ± standard deviation: {means}.")
    blocks = [format_markdown(_build_pair_table(scores, paired_runs.stats[runs[0]].lower_is_better)), *notes]
    if groups[0].settings:
        blocks.append(format_markdown(_build_settings_table(groups)))
    if paired_runs.pairs:
        blocks += _format_changed_predictions(paired_runs, runs[0], runs[1], max_listed_count)
    return "\n\n".join(blocks)


def _build_pair_table(scores: _GroupScores, is_lower_better: bool) -> Table:
    (first_group, first_scores), (second_group, second_scores) = scores
    table = [
        ["Score", _format_group_name(first_group), _format_group_name(second_group), "B - A", "95% interval", "Verdict"]
    ]
    for name, score in second_scores.items():
        assert score.difference
        better_label = "B" if (score.difference.value < 0) == is_lower_better else "A"
        means = [_format_mean(first_scores[name]), _format_mean(score)]
        verdict = Bold(f"{better_label} is better") if score.is_significant else "Within noise"
        table.append([Code(name), *means, f"{score.difference.value:+.2f}", _format_bounds(score.difference), verdict])
    return table


def _build_group_tables(scores: _GroupScores) -> list[Table]:
    """Return a table with a row for each group, and a table of settings if they are too many for its columns."""
    first_group, first_scores = scores[0]
    has_settings_table = len(first_group.settings) > _MAX_SETTING_COLUMNS
    keys = [] if has_settings_table else list(first_group.settings)
    has_differences = len(scores) > 1
    table = [["Runs", "Seeds", *keys]]
    for name in first_scores:
        table[0] += [Code(name), "Difference from A"] if has_differences else [Code(name)]
    for group, group_scores in scores:
        row = [_format_group_name(group), str(len(group.runs)), *(_format_setting(group.settings[key]) for key in keys)]
        for score in group_scores.values():
            row += [_format_mean(score), _format_difference(score)] if has_differences else [_format_mean(score)]
        table.append(row)
    return [table, _build_settings_table([group for group, _ in scores])] if has_settings_table else [table]


def _build_settings_table(groups: Sequence[RunGroup]) -> Table:
    rows = [[key, *(_format_setting(group.settings[key]) for group in groups)] for key in groups[0].settings]
    return [["Setting", *(group.label for group in groups)], *rows]


def _build_csv_table(scores: _GroupScores) -> list[list[object]]:
    records = []
    for group, group_scores in scores:
        record: dict[str, object] = {
            "group": group.label,
            "runs": " ".join(run.name for run in group.runs),
            "seeds": len(group.runs),
        }
        record |= {
            key: json.dumps(value) if isinstance(value, list) else value for key, value in group.settings.items()
        }
        for name, score in group_scores.items():
            values = (score.mean, score.standard_deviation, *(score.difference or [None] * 3))
            for suffix, value in zip(("", "_std", "_difference", "_low", "_high"), values, strict=True):
                record[name + suffix] = None if value is None else round(value, 3)
            record[f"{name}_significant"] = score.is_significant if score.difference else None
        records.append(record)
    return [list(records[0]), *(list(record.values()) for record in records)]


def _format_changed_predictions(paired_runs: PairedRuns, first_run: Run, second_run: Run, limit: int) -> list[str]:
    fixed = paired_runs.list_fixed_predictions(first_run, second_run)
    broken = paired_runs.list_fixed_predictions(second_run, first_run)
    summary = f"Predictions from A to B: {len(fixed):,} fixed, {len(broken):,} broken."
    if (longest_count := max(len(fixed), len(broken))) > limit:
        summary += f" To list all of them, add `--list {longest_count}`."
    rows = [
        [kind, Code(utterance.id), Code(utterance.text), Code(errors)]
        for kind, changes in (("fixed", fixed), ("broken", broken))
        for utterance, errors in changes[:limit]
    ]
    header = ["Prediction", "Utterance", "Text", "Reference → wrong prediction"]
    return [summary, format_markdown([header, *rows])] if rows else [summary]


def _describe_method(
    groups: Sequence[RunGroup],
    paired_runs: PairedRuns,
    split: str,
    grouping: Grouping,
    cluster_ids: Sequence[int],
    is_pair: bool,
) -> str:
    corpus = paired_runs.stats[groups[0].runs[0]].corpus
    utterances = f"the {len(cluster_ids):,} {'validation' if split == 'valid' else split} utterances of `{corpus}`"
    has_seeds = [len(group.runs) > 1 for group in groups]
    sentences = ["Scores are the mean ± standard deviation over seeds."] if any(has_seeds) else []
    if len(groups) == 1:
        sentences.append(f"They are of {utterances}." if sentences else f"Scores are of {utterances}.")
    else:
        clusters = "" if grouping == "utterance" else f", drawn as {len(set(cluster_ids)):,} {grouping}s"
        seed_coverage = "that of seeds where a row has several" if any(has_seeds) else "not that of the training seed"
        if not is_pair:
            sentences.append("A difference has its 95% interval.")
        sentences.append(f"A paired bootstrap over {utterances}{clusters}.")
        sentences.append(f"It covers the choice of test data, and {seed_coverage}.")
    if corpus.endswith(SAMPLE_SUFFIX):
        sentences.append("This is generated speech, and no corpus result.")
    return " ".join(sentences)


def _describe_data_changes(groups: Sequence[RunGroup], paired_runs: PairedRuns, split: str) -> list[str]:
    notes = []
    for group in groups:
        if paired_runs.label_source in group.runs:
            shared_count = len(paired_runs.pairs[group.runs[0]])
            notes.append(
                f"The {split} sets differ. The runs are scored on the labels of {group.label}, which are the newer "
                f"ones, over the {shared_count:,} of its {shared_count + paired_runs.omitted_count:,} utterances that "
                f"they share. Relabeled among those: {paired_runs.relabeled_count:,}."
            )
    first_run = groups[0].runs[0]
    for group in groups[1:]:
        run = group.runs[0]
        if first_run.training_data_hash and run.training_data_hash not in (first_run.training_data_hash, None):
            old_utterances = first_run.read_split("train")
            new_utterances = run.read_split("train")
            if not (old_utterances and new_utterances):
                notes.append(f"The training data differ between A and {group.label}.")
            elif counts := format_counts(compare_splits({"train": old_utterances}, {"train": new_utterances})):
                notes.append(f"The training data differ between A and {group.label}: {counts}.")
    return notes


def _format_group_name(group: RunGroup) -> str:
    names = [run.name for run in group.runs]
    return f"{group.label}: " + (", ".join(names) if len(names) <= 2 else f"{names[0]} to {names[-1]}")


def _format_setting(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Code(text) if isinstance(value, str | list) else text


def _format_mean(score: Score) -> str:
    return f"{score.mean:.2f}" + ("" if score.standard_deviation is None else f" ± {score.standard_deviation:.2f}")


def _format_bounds(interval: ConfidenceInterval) -> str:
    return f"{interval.low:+.2f} to {interval.high:+.2f}"


def _format_difference(score: Score) -> str:
    if not score.difference:
        return ""
    text = f"{score.difference.value:+.2f} ({_format_bounds(score.difference)})"
    return Bold(text) if score.is_significant else text
