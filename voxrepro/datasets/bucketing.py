"""Length bucketing: batches of utterances of similar duration, with a limit on each batch's padded duration."""

from collections.abc import Sequence

import numpy as np

_JITTER = 0.1  # relative noise on the durations before sorting, so that each epoch composes different batches


def build_length_buckets(durations: Sequence[float], batch_seconds: float) -> list[list[int]]:
    """Return batches of indices, longest utterances first, for work whose order does not matter.

    Padding counts toward `batch_seconds`. An utterance that is longer than that forms a batch by itself.
    """
    batches: list[list[int]] = []
    for index in np.argsort(np.negative(durations), kind="stable").tolist():
        if batches and (len(batches[-1]) + 1) * durations[batches[-1][0]] <= batch_seconds:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches


def build_epoch_batches(durations: Sequence[float], batch_seconds: float, seed: int, epoch: int) -> list[list[int]]:
    """Return one epoch's shuffled batches of indices.

    Every epoch has the same batch count, so the learning-rate schedule knows the total step count. The largest batch
    comes first, so that a lack of memory shows at the first step.
    """
    rng = np.random.default_rng([seed, epoch])
    jitter = rng.uniform(1 - _JITTER, 1 + _JITTER, len(durations))
    sorted_indices = np.argsort(np.negative(durations) * jitter, kind="stable")
    batch_ends = np.cumsum([len(batch) for batch in build_length_buckets(durations, batch_seconds)])
    batches = [batch.tolist() for batch in np.split(sorted_indices, batch_ends[:-1])]
    batches = [batches[index] for index in rng.permutation(len(batches))]
    largest_batch = max(batches, key=lambda batch: len(batch) * max(durations[index] for index in batch))
    return [largest_batch, *(batch for batch in batches if batch is not largest_batch)]
