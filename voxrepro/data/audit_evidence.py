"""What the label audit exchanges between stages: the signals of training, and a model's evidence against a label."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from voxrepro.data.semantics import ModelOutput

EARLY_WEIGHTS_FILE = "early_weights.safetensors"
TRAINING_LOSSES_FILE = "losses.json"


class TrainingLosses(BaseModel):
    """The schema of losses.json."""

    pass_count: int  # how often the frontend processed the training split: the epochs, or the cached views
    losses: dict[str, float]  # by utterance id, the mean over the epochs; omitted if never finite


class Evidence(NamedTuple):
    """The output that a model prefers for an utterance, and by how much."""

    proposal: ModelOutput
    score: float  # in nats; 0 is no evidence against the label


def has_audit_signals(directory: Path) -> bool:
    """Return False for the empty directory of a model that was kept from a version without the audit."""
    return (directory / EARLY_WEIGHTS_FILE).exists()
