"""The settings of a training run."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.device import Precision
from voxrepro.nn.language_model import LanguageModelConfig
from voxrepro.training.lora import LoRAConfig
from voxrepro.training.optimizers import AdamWConfig, OptimizerConfig
from voxrepro.training.schedules import Schedule

SelectionMetric = Literal["exact_match", "slu_f1", "intent_accuracy", "per", "wer", "cer", "perplexity"]


class LearningRateConfig(Config):
    """A peak learning rate and its schedule."""

    lr: float = Field(gt=0, le=10)
    schedule: Schedule


class TrainConfig(LearningRateConfig):
    """The `train` section of a recipe's settings."""

    epochs: PositiveInt
    optimizer: OptimizerConfig = AdamWConfig()
    frontend: LearningRateConfig | None = None  # for the pretrained weights that are not frozen
    lora: LoRAConfig | None = None
    batch_seconds: PositiveFloat
    min_batches: PositiveInt = 1  # a small corpus gets smaller batches, so that an epoch has about this many
    accumulate: PositiveInt = 1
    weight_decay: NonNegativeFloat = 0.0
    label_smoothing: Probability = 0.1
    clip_norm: PositiveFloat = 5.0
    precision: Precision = "auto"
    metric: SelectionMetric
    average: PositiveInt = 1  # the number of best epochs whose weights are averaged
    # These two affect no result. They are excluded from the dump, so a change reruns no stage and keeps checkpoints.
    checkpoint_seconds: NonNegativeFloat = Field(900, exclude=True)
    workers: NonNegativeInt | None = Field(None, exclude=True)
    processes: PositiveInt = 1  # on each machine
    machines: PositiveInt = 1

    def list_lr_configs(self) -> list[LearningRateConfig]:
        """Return the main learning rate, followed by the frontend's if that has a separate one."""
        return [self, self.frontend] if self.frontend else [self]

    @property
    def is_extensible(self) -> bool:
        """Whether a run with fewer `epochs` is a prefix of this one."""
        return not any(lr_config.schedule.depends_on_total_steps for lr_config in self.list_lr_configs())

    @model_validator(mode="after")
    def _validate_learning_rates(self) -> Self:
        for lr_config in self.list_lr_configs():
            self.optimizer.validate_lr(lr_config.lr)
        return self


class LanguageModelSettings(Config):
    """The `language_model` section of a recipe's settings."""

    network: LanguageModelConfig
    train: TrainConfig

    @model_validator(mode="after")
    def _validate_training(self) -> Self:
        if self.train.metric != "perplexity" or self.train.frontend or self.train.lora:
            raise ValueError("train.metric must be perplexity, and train.frontend and train.lora must be absent")
        return self
