"""Runs grouped by all but their seed, with each group's scores and its difference from the first."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from string import ascii_uppercase
from typing import Any, NamedTuple

from voxrepro.evaluation.bootstrap import ConfidenceInterval, bootstrap_difference, compute_score
from voxrepro.evaluation.utterance_stats import MIN_GROUP_COUNT, Grouping
from voxrepro.utils.errors import UserError
from voxrepro.workspace.comparison.pairing import PairedRuns
from voxrepro.workspace.comparison.runs import Run

log = logging.getLogger(__name__)

_HASH_LENGTH = 8


@dataclass(frozen=True)
class RunGroup:
    """Runs with distinct seeds, and the same settings, training data and code."""

    label: str  # A, B and so on
    settings: dict[str, Any]  # only those that differ between groups
    runs: list[Run] = field(default_factory=list)


class Score(NamedTuple):
    """One metric of a group, in percent."""

    mean: float
    standard_deviation: float | None  # over seeds; None for one run
    difference: ConfidenceInterval | None  # from the first group; None for that group
    is_significant: bool


def group_runs(runs: Sequence[Run], merges_seeds: bool = True) -> list[RunGroup]:
    """Return the groups in order. A run that repeats a seed starts another, since it is no independent sample."""
    groups: list[RunGroup] = []
    for run, settings in zip(runs, _find_differing_settings(runs), strict=True):
        candidates = [
            group
            for group in groups
            if merges_seeds and group.settings == settings and run.seed not in [member.seed for member in group.runs]
        ]
        if not candidates:
            cycle, index = divmod(len(groups), len(ascii_uppercase))
            groups.append(RunGroup(ascii_uppercase[index] * (cycle + 1), settings))
        (candidates or groups[-1:])[0].runs.append(run)
    return groups


def compute_scores(
    groups: Sequence[RunGroup], paired_runs: PairedRuns, cluster_ids: Sequence[int]
) -> list[dict[str, Score]]:
    """Return each group's headline metrics, without those that are undefined, such as an F1 of no slots."""
    all_stats = list(paired_runs.stats.values())
    metric_names = [
        name
        for name in all_stats[0].ratios
        if all(name in stats.ratios for stats in all_stats)
        and any(denominator for stats in all_stats for _, denominator in stats.ratios[name])
    ]

    def compute_group_score(group: RunGroup, name: str) -> Score:
        fractions = [paired_runs.stats[run].ratios[name] for run in group.runs]
        values = list(map(compute_score, fractions))
        standard_deviation = stdev(values) if len(values) > 1 else None
        if group is groups[0]:
            return Score(fmean(values), standard_deviation, None, False)
        first_fractions = [paired_runs.stats[run].ratios[name] for run in groups[0].runs]
        return Score(fmean(values), standard_deviation, *bootstrap_difference(first_fractions, fractions, cluster_ids))

    return [{name: compute_group_score(group, name) for name in metric_names} for group in groups]


def select_clusters(paired_runs: PairedRuns, grouping: Grouping | None) -> tuple[Grouping, list[int]]:
    """Return the resampling unit of the bootstrap, and each utterance's cluster id."""
    stats = next(iter(paired_runs.stats.values()))
    grouping = grouping or stats.get_default_grouping()
    cluster_ids = stats.get_group_ids(grouping)
    if grouping != "utterance" and max(cluster_ids) < 0:
        raise UserError(f"--by {grouping}: no scored utterance of {stats.corpus} has a known {grouping}. Omit --by.")
    if (cluster_count := len(set(cluster_ids))) < MIN_GROUP_COUNT:
        log.warning(
            f"No difference can be significant: grouping by {grouping} gives a group count of {cluster_count}, and "
            f"significance at the 5% level requires at least {MIN_GROUP_COUNT}. Use a finer --by or a larger test set."
        )
    return grouping, cluster_ids


def _find_differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    all_settings = list(filter(None, (run.read_effective_settings() for run in runs)))
    if len(all_settings) < len(runs):  # a default would differ from an absent key
        all_settings = [run.read_preset_settings() for run in runs]
    for run, settings in zip(runs, all_settings, strict=True):
        settings["training data"] = (run.training_data_hash or "")[:_HASH_LENGTH]
        settings["code"] = run.code_hash
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    differing_keys = [key for key in keys if any(other.get(key) != all_settings[0].get(key) for other in all_settings)]
    return [{key: settings.get(key) for key in differing_keys} for settings in all_settings]
