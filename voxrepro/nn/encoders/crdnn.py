"""The CRDNN encoder: convolutions over time and frequency, a recurrent stack, and dense blocks."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.encoders.base import BaseEncoderConfig
from voxrepro.nn.layers.convolution_blocks import ConvSubsampling, SubsamplingConfig
from voxrepro.nn.layers.ligru import LiGRU
from voxrepro.nn.layers.lstm import BiLSTM
from voxrepro.nn.layers.normalization import MaskedBatchNorm


class CRDNNConfig(SubsamplingConfig, BaseEncoderConfig):
    """The settings of `model.encoder` with `kind: crdnn`."""

    kind: Literal["crdnn"]
    cell: Literal["ligru", "lstm"] = "ligru"
    layers: PositiveInt = 4
    hidden: PositiveInt = 512  # in each direction
    dense_blocks: PositiveInt = 2
    output: PositiveInt = 512
    dropout: Probability = 0.15

    def build_module(self, input_size: int) -> "CRDNN":
        return CRDNN(self, input_size)


class CRDNN(nn.Module):
    """The equivalent of SpeechBrain's `CRDNN`, except that padding does not affect its output."""

    def __init__(self, config: CRDNNConfig, band_count: int) -> None:
        super().__init__()
        self.config = config
        self.blocks = ConvSubsampling(config, band_count)
        recurrent_input_sizes = [self.blocks.feature_dim] + [2 * config.hidden] * (config.layers - 1)
        self.recurrent = nn.ModuleList(_build_recurrent_layer(config, size) for size in recurrent_input_sizes)
        # A LiGRU applies its dropout inside the recurrence.
        self.interlayer_dropout = nn.Dropout(config.dropout if config.cell == "lstm" else 0)
        dense_input_sizes = [2 * config.hidden] + [config.output] * (config.dense_blocks - 1)
        self.dense = nn.ModuleList(_DenseBlock(size, config.output, config.dropout) for size in dense_input_sizes)

    def forward(self, features: Padded) -> Padded:
        """Map (batch, time, bands) to (batch, pooled time, output). Every utterance gives at least one frame."""
        hidden, lengths = self.blocks(features)
        for index, layer in enumerate(self.recurrent):
            if index > 0:
                hidden = self.interlayer_dropout(hidden)
            hidden = layer(hidden, lengths)
        for block in self.dense:
            hidden = block(hidden, lengths)
        return Padded(hidden, lengths)


class _DenseBlock(nn.Module):
    def __init__(self, input_size: int, output_size: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, output_size)
        self.norm = MaskedBatchNorm(output_size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        normalized = self.norm(Padded(self.linear(hidden), lengths))
        output: Tensor = self.dropout(functional.leaky_relu(normalized))
        return output


def _build_recurrent_layer(config: CRDNNConfig, input_size: int) -> nn.Module:
    if config.cell == "ligru":
        return LiGRU(input_size, config.hidden, config.dropout)
    layer = BiLSTM(input_size, config.hidden)
    for name, weight in layer.named_parameters():
        if "weight_hh" in name:
            nn.init.orthogonal_(weight)
    return layer
