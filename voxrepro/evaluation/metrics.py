"""The entries of a run's metrics file."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from voxrepro.data.manifest import Utterance
from voxrepro.scoring.task import ScoringPair, Task

UNUSABLE_COUNT_KEY = "unusable_utterances"

_DECIMALS = 3


def compute_test_metrics(task: Task, pairs: Sequence[ScoringPair]) -> dict[str, float]:
    """Return every metric of `task`, the utterance count, and the count of unusable ones, which score as errors."""
    counts = {"utterances": len(pairs), UNUSABLE_COUNT_KEY: sum(bool(utterance.problem) for utterance, _ in pairs)}
    return counts | {name: round(value, _DECIMALS) for name, value in task.compute_metrics(pairs).items()}


def compute_suffixed_metrics(task: Task, pairs: Sequence[ScoringPair], suffix: str) -> dict[str, float]:
    """Return the headline metrics and their counts, as `<name>_<suffix>`. An unusable count of 0 is omitted."""
    metrics = compute_test_metrics(task, pairs)
    counts = ["utterances", UNUSABLE_COUNT_KEY] if metrics[UNUSABLE_COUNT_KEY] else ["utterances"]
    return {f"{name}_{suffix}": metrics[name] for name in (*counts, *task.headline_metrics, *task.count_metrics)}


def compute_subset_metrics(task: Task, pairs: Sequence[ScoringPair]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for subset in sorted({subset for utterance, _ in pairs for subset in utterance.subsets}):
        metrics |= compute_suffixed_metrics(task, [pair for pair in pairs if subset in pair[0].subsets], subset)
    return metrics


def compute_noise_metrics(task: Task, pairs_by_snr: Mapping[int, Sequence[ScoringPair]]) -> dict[str, float]:
    """Return the headline metrics at each signal-to-noise ratio (dB), and their means, with the suffix _in_noise."""
    if not pairs_by_snr:
        return {}
    metrics_by_suffix = {f"{snr}db": task.compute_metrics(pairs_by_snr[snr]) for snr in sorted(pairs_by_snr)}
    means = {name: fmean(metrics[name] for metrics in metrics_by_suffix.values()) for name in task.headline_metrics}
    return {
        f"{name}_{suffix}": round(metrics[name], _DECIMALS)
        for suffix, metrics in (metrics_by_suffix | {"in_noise": means}).items()
        for name in task.headline_metrics
    }


def compute_transcript_metrics(
    transcript_task: Task, utterances: Sequence[Utterance], transcripts: Mapping[str, str]
) -> dict[str, float]:
    """Return the WER of an SLU model's intermediate transcripts, if it has any and the corpus has reference texts."""
    pairs = [(utterance, transcripts.get(utterance.id)) for utterance in utterances if utterance.text]
    if not transcripts or not pairs:
        return {}
    return {"transcript_wer": round(transcript_task.compute_metrics(pairs)["wer"], _DECIMALS)}
