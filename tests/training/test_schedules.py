"""Learning-rate schedules."""

import pytest
import torch
import transformers

from voxrepro.training.schedules import CosineSchedule, NewBobSchedule


def test_newbob_anneals_only_after_a_plateau():
    error_rates = [100, 100, 50, 40, 39.95, 45, 30]
    schedule = NewBobSchedule(kind="newbob")
    scales = [schedule.compute_scale(0, 1, error_rates[:epoch_count]) for epoch_count in range(8)]
    assert scales == pytest.approx([1, 1, 1, 1, 1, 0.8, 0.64, 0.64])


def test_cosine_schedule_matches_transformers():
    scheduler = transformers.get_cosine_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 10, 100)
    [compute_expected_scale] = scheduler.lr_lambdas
    # CosineSchedule is one step ahead during warmup, so that the first step does not have a learning rate of zero.
    expected = [compute_expected_scale(step + 1 if step < 10 else step) for step in range(100)]
    actual = [CosineSchedule(kind="cosine", warmup=0.1).compute_scale(step, 100, []) for step in range(100)]
    assert actual == pytest.approx(expected)
