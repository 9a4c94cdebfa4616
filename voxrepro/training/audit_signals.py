"""What training records for the label audit: each utterance's loss, and the weights before memorization sets in."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from voxrepro.data.audit_evidence import EARLY_WEIGHTS_FILE, TRAINING_LOSSES_FILE, TrainingLosses
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.training.step_monitor import StepResult
from voxrepro.utils.atomic import write_file_atomically

# A model learns the patterns that generalize first. It mostly memorizes once the validation loss falls by less.
_MIN_RELATIVE_IMPROVEMENT = 0.1


@dataclass
class AuditSignals:
    """The signals so far. Checkpoints store these fields by name."""

    # The sum and the count of each utterance's finite losses, over the main process's batches.
    loss_totals: dict[str, tuple[float, int]] = field(default_factory=dict)
    early_weights: dict[str, Tensor] = field(default_factory=dict)
    early_valid_loss: float = math.inf

    def record_step(self, result: StepResult) -> None:
        for utterance_id, loss in result.list_utterance_losses():
            if math.isfinite(loss):
                loss_sum, count = self.loss_totals.get(utterance_id, (0.0, 0))
                self.loss_totals[utterance_id] = (loss_sum + loss, count + 1)

    def record_epoch(self, model: TrainableModel, valid_loss: float) -> None:
        """Keep the weights if they lower the loss of those kept by a large fraction: early stopping, with min_delta."""
        if not self.early_weights or valid_loss < (1 - _MIN_RELATIVE_IMPROVEMENT) * self.early_valid_loss:
            self.early_weights = model.copy_trainable_state()
            self.early_valid_loss = valid_loss

    def save_directory(self, directory: Path, pass_count: int) -> None:
        weights = {name: tensor.contiguous() for name, tensor in self.early_weights.items()}
        write_file_atomically(directory / EARLY_WEIGHTS_FILE, save(weights))
        losses = {utterance_id: loss_sum / count for utterance_id, (loss_sum, count) in self.loss_totals.items()}
        record = TrainingLosses(pass_count=pass_count, losses=losses)
        write_versioned_json(directory / TRAINING_LOSSES_FILE, record, indent=None)
