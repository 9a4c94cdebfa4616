"""Validation of the training settings."""

import pytest

from tests.training.toy_training import ADADELTA_SETTINGS, TRAIN_SETTINGS
from voxrepro.training.config import TrainConfig


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (ADADELTA_SETTINGS | {"lr": 0.0003}, "Adadelta needs"),
        ({"lr": 1}, "AdamW needs"),
        ({"frontend": {"lr": 1, "schedule": {"kind": "cosine"}}}, "AdamW needs"),
    ],
)
def test_learning_rate_of_the_other_optimizer_is_rejected(overrides, message):
    with pytest.raises(ValueError, match=message):
        TrainConfig(**TRAIN_SETTINGS | overrides)
