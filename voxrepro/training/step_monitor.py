"""Monitoring of optimizer steps: their losses, and the utterances that cause a step to be skipped."""

import logging
import math
from typing import NamedTuple

from torch import Tensor

from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_MAX_SKIPPED_STEPS = 5  # consecutive ones, after which training stops
_DIVERGENCE_MESSAGE = (
    "The loss has diverged. Lower lr, or set train.precision to fp32, or check the utterances named above."
)
_INFEASIBLE_TARGETS_MESSAGE = (
    "Most of their targets are too long for CTC. Correct the targets named above, or pool fewer frames "
    "(frontend.pool, model.encoder.time_pool)."
)


class StepResult(NamedTuple):
    """The result of one optimizer step, which stays on the device until it is read."""

    ids: list[str]  # of this process's utterances
    token_count: int  # over all processes
    values: Tensor  # (3 + len(ids),): the summed loss, has_diverged, is_mostly_infeasible, and each utterance's loss

    def list_utterance_losses(self) -> list[tuple[str, float]]:
        return list(zip(self.ids, self.values[3:].tolist(), strict=True))


class SkippedStepMonitor:
    """A monitor that logs the cause of each skipped step, and raises UserError after several consecutive ones."""

    def __init__(self) -> None:
        self._skipped_count = 0
        self._reported_ids: set[str] = set()

    def check_step(self, result: StepResult) -> float | None:
        """Return the step's summed loss, or None if the step was skipped. This synchronizes with the device."""
        loss_sum, has_diverged, is_mostly_infeasible = result.values[:3].tolist()
        utterance_losses = result.list_utterance_losses()
        if has_diverged:
            ids = [utterance_id for utterance_id, loss in utterance_losses if not math.isfinite(loss)] or result.ids
            log.warning("Skipped a step with a non-finite loss or gradient: %s", ", ".join(dict.fromkeys(ids)))
        else:
            self._report_infeasible_ids({utterance_id for utterance_id, loss in utterance_losses if loss == math.inf})
        if not (has_diverged or is_mostly_infeasible):
            self._skipped_count = 0
            return float(loss_sum)
        self._skipped_count += 1
        if self._skipped_count >= _MAX_SKIPPED_STEPS:
            cause = _DIVERGENCE_MESSAGE if has_diverged else _INFEASIBLE_TARGETS_MESSAGE
            raise UserError(f"Training has skipped {self._skipped_count} consecutive steps. {cause}")
        return None

    def _report_infeasible_ids(self, ids: set[str]) -> None:
        if new_ids := sorted(ids - self._reported_ids):
            log.warning("Excluded from the loss, for having more tokens than CTC has frames: %s", ", ".join(new_ids))
            self._reported_ids.update(new_ids)
