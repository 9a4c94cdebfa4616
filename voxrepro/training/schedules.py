"""Learning-rate schedules. Each is a function of the step and the validation history, so it has no state to save."""

import math
from collections.abc import Sequence
from itertools import dropwhile, pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat

from voxrepro.config.base import Config, Probability


class NewBobSchedule(Config):
    """NewBob annealing: scales by `factor` after each epoch whose relative error reduction is below `threshold`."""

    depends_on_total_steps: ClassVar[bool] = False

    kind: Literal["newbob"]
    factor: float = Field(0.8, gt=0, le=1)
    threshold: NonNegativeFloat = 0.0025

    def compute_scale(self, step: int, total_steps: int, error_rates: Sequence[float]) -> float:
        # Initial epochs at 100% error are not a plateau: the model has yet to recognize its first utterance.
        epoch_pairs = pairwise(dropwhile(lambda error_rate: error_rate >= 100, error_rates))
        plateau_count = sum(
            previous == 0 or (previous - current) / previous < self.threshold for previous, current in epoch_pairs
        )
        return self.factor**plateau_count


class CosineSchedule(Config):
    """Linear warmup over the first `warmup` fraction of the steps, then cosine decay to zero."""

    depends_on_total_steps: ClassVar[bool] = True

    kind: Literal["cosine"]
    warmup: Probability = 0.1

    def compute_scale(self, step: int, total_steps: int, error_rates: Sequence[float]) -> float:
        warmup_steps = int(self.warmup * total_steps)
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        return (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2


Schedule = Annotated[NewBobSchedule | CosineSchedule, Field(discriminator="kind")]
