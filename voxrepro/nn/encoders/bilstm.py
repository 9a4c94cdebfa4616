"""The bidirectional LSTM encoder."""

from typing import Literal

from pydantic import PositiveInt
from torch import nn

from voxrepro.config.base import Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.encoders.base import BaseEncoderConfig
from voxrepro.nn.layers.lstm import BiLSTM


class BiLSTMConfig(BaseEncoderConfig):
    """The settings of `model.encoder` with `kind: bilstm`."""

    kind: Literal["bilstm"]
    layers: PositiveInt = 2
    hidden: PositiveInt = 256  # in each direction
    output: PositiveInt = 256
    input_dropout: Probability = 0.0
    frame_dropout: Probability = 0.0  # of whole input frames
    dropout: Probability = 0.0
    shortcut: bool = False  # add a linear map of the input to the output, which makes early training much faster

    def build_module(self, input_size: int) -> nn.Module:
        return BiLSTMEncoder(self, input_size)


class BiLSTMEncoder(nn.Module):
    """A stack of BiLSTM layers and a linear projection, with an optional skip connection around both."""

    def __init__(self, config: BiLSTMConfig, input_size: int) -> None:
        super().__init__()
        input_sizes = [input_size] + [2 * config.hidden] * (config.layers - 1)
        self.layers = nn.ModuleList(BiLSTM(size, config.hidden) for size in input_sizes)
        self.input_dropout = nn.Dropout(config.input_dropout)
        self.frame_dropout = nn.Dropout1d(config.frame_dropout)  # it treats dimension 1, the frames, as channels
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(2 * config.hidden, config.output)
        self.shortcut = nn.Linear(input_size, config.output, bias=False) if config.shortcut else None

    def forward(self, features: Padded) -> Padded:
        inputs = self.input_dropout(self.frame_dropout(features.data))
        hidden = inputs
        for layer in self.layers:
            hidden = self.dropout(layer(hidden, features.lengths))
        output = self.output(hidden)
        return Padded(output + self.shortcut(inputs) if self.shortcut else output, features.lengths)
