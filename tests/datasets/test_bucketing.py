"""Length bucketing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.datasets.bucketing import build_epoch_batches, build_length_buckets


def compute_padded_seconds(batch, durations):
    return len(batch) * max(durations[index] for index in batch)


@given(st.lists(st.floats(0.05, 30), min_size=1, max_size=80), st.floats(1, 100), st.integers(0, 5))
def test_epoch_batches_partition_the_utterances_near_batch_seconds(durations, batch_seconds, epoch):
    batches = build_epoch_batches(durations, batch_seconds, seed=0, epoch=epoch)
    assert sorted(index for batch in batches for index in batch) == list(range(len(durations)))
    assert len(batches) == len(build_length_buckets(durations, batch_seconds))
    assert all(compute_padded_seconds(batch, durations) <= 1.25 * batch_seconds for batch in batches if len(batch) > 1)
    assert np.argmax([compute_padded_seconds(batch, durations) for batch in batches]) == 0


def test_epoch_batches_have_little_padding_and_differ_between_epochs():
    durations = np.random.default_rng(0).lognormal(1, 0.5, 2000).tolist()
    first_batches = build_epoch_batches(durations, 48, seed=0, epoch=0)
    second_batches = build_epoch_batches(durations, 48, seed=0, epoch=1)
    assert sum(compute_padded_seconds(batch, durations) for batch in first_batches) < 1.15 * sum(durations)
    repeated_batches = set(map(frozenset, first_batches)) & set(map(frozenset, second_batches))
    assert len(repeated_batches) < len(first_batches) / 10
