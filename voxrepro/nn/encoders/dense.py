"""An encoder of linear layers, for a frontend that has already modeled the context."""

from typing import Literal

from pydantic import PositiveInt
from torch import nn

from voxrepro.config.base import Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.encoders.base import BaseEncoderConfig


class DenseConfig(BaseEncoderConfig):
    """The settings of `model.encoder` with `kind: dense`."""

    kind: Literal["dense"]
    layers: PositiveInt = 2
    output: PositiveInt = 1024
    dropout: Probability = 0.0

    def build_module(self, input_size: int) -> nn.Module:
        return DenseEncoder(self, input_size)


class DenseEncoder(nn.Module):
    """A frame-wise multilayer perceptron, like SpeechBrain's `VanillaNN`."""

    def __init__(self, config: DenseConfig, input_size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for size in [input_size] + [config.output] * (config.layers - 1):
            self.layers.extend([nn.Linear(size, config.output), nn.LeakyReLU(), nn.Dropout(config.dropout)])

    def forward(self, features: Padded) -> Padded:
        return Padded(self.layers(features.data), features.lengths)
