"""A training setup at toy size, and simulated interruptions."""

from dataclasses import dataclass
from pathlib import Path

import torch

from tests.utils.factories import TINY_MODEL, build_untrained_model
from voxrepro.datasets.utterances import AudioDataset
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.step_monitor import SkippedStepMonitor
from voxrepro.training.trainer import Trainer, TrainerCallbacks
from voxrepro.training.validation import RecognitionValidator

CPU = torch.device("cpu")
CPU_CONTEXT = DistributedContext(CPU)
TRAIN_SETTINGS = {
    "epochs": 3,
    "lr": 0.01,
    "schedule": {"kind": "cosine"},
    "batch_seconds": 2.5,
    "precision": "fp32",
    "metric": "exact_match",
}
ADADELTA_SETTINGS = {"optimizer": {"kind": "adadelta"}, "lr": 1}


@dataclass
class ToySetup:
    """A tiny model and the beep corpus. The `overrides` of its methods are keys of `TrainConfig`."""

    encoder_directory: Path
    train_dataset: AudioDataset
    valid_dataset: AudioDataset
    freeze: str = "all"

    def build_components(self, model_settings=TINY_MODEL, device=CPU, **overrides):
        """Return an untrained ModelBundle, its TrainingData and the TrainConfig."""
        bundle = build_untrained_model(self.encoder_directory, model_settings, self.freeze)
        config = TrainConfig(**TRAIN_SETTINGS | overrides)
        data = TrainingData(self.train_dataset, bundle.tokenizer, config, 0, False, DistributedContext(device))
        return bundle, data, config

    def train_model(self, checkpoint_directory, callbacks=None, model_settings=TINY_MODEL, device=CPU, **overrides):
        """Train or resume. Return the final weights and the TrainerState."""
        bundle, data, config = self.build_components(model_settings, device, **overrides)
        validator = RecognitionValidator(bundle, self.valid_dataset, SLUTask())
        checkpoints = CheckpointStore(checkpoint_directory)
        trainer = Trainer(bundle.model, data, validator, config, checkpoints, DistributedContext(device))
        state = trainer.train_model(callbacks or TrainerCallbacks())
        return bundle.model.copy_trainable_state(), state


class SimulatedKill(BaseException):
    """It ends training as SIGKILL would, without saving a checkpoint."""


def create_kill_callbacks(step):
    """Return callbacks that raise SimulatedKill once `step` steps have run."""

    def raise_at_step(label, completed_count, total_count):
        if completed_count == step:
            raise SimulatedKill

    return TrainerCallbacks(raise_at_step)


def run_step(updater, step, learning_rates):
    """Return the step's summed loss, or None if it was skipped."""
    return SkippedStepMonitor().check_step(updater.run_step(step, learning_rates))


def has_equal_weights(actual, expected):
    return actual.keys() == expected.keys() and all(torch.equal(actual[name], expected[name]) for name in actual)
