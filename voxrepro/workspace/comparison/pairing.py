"""Scoring several runs on the same utterances and labels, so that their differences can be paired."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from voxrepro.data.manifest import Utterance
from voxrepro.evaluation.alignments import GAP_SYMBOL, count_errors
from voxrepro.evaluation.run_results import SplitResults
from voxrepro.evaluation.utterance_stats import UtteranceStats
from voxrepro.scoring.task import ScoringPair, Task
from voxrepro.utils.errors import UserError
from voxrepro.workspace.comparison.runs import Run
from voxrepro.workspace.data_diff import get_labels, match_utterances


class ChangedPrediction(NamedTuple):
    """An utterance that exactly one of two runs gets entirely right."""

    utterance: Utterance
    errors: str  # of the other run


@dataclass(frozen=True)
class PairedRuns:
    """Each run's statistics, on the utterances that all of them have."""

    stats: dict[Run, UtteranceStats]
    label_source: Run | None = None  # the run whose labels are used, if the runs' utterances or labels differ
    omitted_count: int = 0  # of the label source's utterances, which another run lacks
    relabeled_count: int = 0  # of the shared utterances
    task: Task | None = None  # this and `pairs` are absent if only tallies.json is available
    pairs: dict[Run, list[ScoringPair]] = field(default_factory=dict)

    def list_fixed_predictions(self, old_run: Run, new_run: Run) -> list[ChangedPrediction]:
        """Return the utterances that have errors in `old_run` and none in `new_run`."""
        assert self.task
        changes = []
        for old_pair, new_pair in zip(self.pairs[old_run], self.pairs[new_run], strict=True):
            errors = count_errors(self.task.align_tokens(old_pair))
            if errors and not count_errors(self.task.align_tokens(new_pair)):
                descriptions = (" → ".join(token or GAP_SYMBOL for token in tokens) for tokens in errors)
                changes.append(ChangedPrediction(old_pair[0], ", ".join(descriptions)))
        return changes


def score_runs(runs: Sequence[Run], split: str) -> PairedRuns:
    """Score the predictions again, on the newest labels. If a run's are unavailable, use the stored tallies."""
    results = {run: split_results for run in runs if (split_results := run.read_results(split))}
    if missing_runs := [run for run in runs if run not in results]:
        return _collect_stored_stats(runs, split, missing_runs[0])
    if other_runs := [run for run in runs if run.target != runs[0].target]:
        raise UserError(
            f"{runs[0].name} predicts {runs[0].target} and {other_runs[0].name} predicts {other_runs[0].target}, so "
            "they cannot be paired. Compare runs with the same data.target."
        )
    label_source = max(reversed(runs), key=Run.get_label_recency)
    references = results[label_source].utterances
    counterparts = {run: _find_counterparts(results[run], references) for run in runs}
    shared_indices = sorted(set.intersection(*map(set, counterparts.values())))
    if not shared_indices:
        corpora = ", ".join(f"{run.name} ({run.corpus_name})" for run in runs)
        raise UserError(f"{corpora} share no {split} utterance, so they cannot be paired. Run them on one corpus.")
    pairs = {
        run: [
            (references[index], results[run].predictions.get(counterparts[run][index].id)) for index in shared_indices
        ]
        for run in runs
    }
    relabeled_count = sum(
        any(get_labels(counterparts[run][index]) != get_labels(references[index]) for run in runs)
        for index in shared_indices
    )
    has_same_utterances = all(len(results[run].utterances) == len(shared_indices) for run in runs)
    task = label_source.create_task(references)
    return PairedRuns(
        stats={run: UtteranceStats.collect_pairs(label_source.corpus_name, task, pairs[run]) for run in runs},
        label_source=None if has_same_utterances and not relabeled_count else label_source,
        omitted_count=len(references) - len(shared_indices),
        relabeled_count=relabeled_count,
        task=task,
        pairs=pairs,
    )


def _find_counterparts(results: SplitResults, references: Sequence[Utterance]) -> dict[int, Utterance]:
    """Return the utterance of `results` that has the same input as each reference, by the reference's index."""
    indices = match_utterances(
        [("", utterance) for utterance in results.utterances], [("", utterance) for utterance in references]
    )
    return {reference_index: results.utterances[index] for reference_index, index in indices.items()}


def _collect_stored_stats(runs: Sequence[Run], split: str, incomplete_run: Run) -> PairedRuns:
    stats = {run: split_stats for run in runs if (split_stats := run.stats if split == "test" else run.stats.valid)}
    if len(stats) < len(runs) or len({split_stats.truth for split_stats in stats.values()}) > 1:
        raise UserError(
            f"The runs cannot be paired: their tallies.json are not of the same {split} utterances and labels, and the "
            f"{split} manifest or predictions of {incomplete_run.name} are in neither DVC's cache nor its remote. "
            "Fetch them with dvc pull or dvc exp pull, or run it again."
        )
    return PairedRuns(stats)
