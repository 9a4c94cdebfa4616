"""The Conformer encoder (Gulati et al., 2020), with rotary positions, which let attention use torch's fused kernels."""

from typing import Literal

import torch
from pydantic import PositiveInt, field_validator
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.encoders.base import BaseEncoderConfig
from voxrepro.nn.layers.convolution_blocks import ConvSubsampling, SubsamplingConfig
from voxrepro.nn.layers.multi_head_attention import (
    MultiHeadAttention,
    TransformerLayersConfig,
    build_feed_forward,
    compute_sinusoids,
)
from voxrepro.nn.layers.normalization import MaskedBatchNorm
from voxrepro.nn.layers.strided_subsampling import StridedSubsampling


class ConformerConfig(SubsamplingConfig, TransformerLayersConfig, BaseEncoderConfig):
    """The settings of `model.encoder` with `kind: conformer`."""

    kind: Literal["conformer"]
    subsampling: Literal["blocks", "strided"] = "blocks"
    layers: PositiveInt = 12
    kernel: PositiveInt = 31  # of the depthwise convolution, in frames
    reach: PositiveInt | None = None  # the attention window, in frames to either side

    @field_validator("kernel")
    @classmethod
    def _validate_kernel(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("It must be odd")
        return kernel

    @property
    def output(self) -> int:
        return self.hidden

    def build_module(self, input_size: int) -> "Conformer":
        return Conformer(self, input_size)


class Conformer(nn.Module):
    """Convolutional subsampling, a linear projection, and a stack of Conformer layers."""

    def __init__(self, config: ConformerConfig, band_count: int) -> None:
        super().__init__()
        self.config = config
        subsampling_class = StridedSubsampling if config.subsampling == "strided" else ConvSubsampling
        self.blocks = subsampling_class(config, band_count)
        projection = nn.Linear(self.blocks.feature_dim, config.hidden)
        self.entry = nn.Sequential(projection, nn.LayerNorm(config.hidden), nn.Dropout(config.dropout))
        self.layers = nn.ModuleList(_ConformerLayer(config) for _ in range(config.layers))

    def forward(self, features: Padded) -> Padded:
        """Map (batch, time, bands) to (batch, subsampled time, hidden)."""
        frames = self.blocks(features)
        hidden = self.entry(frames.data)
        _, frame_count, hidden_size = hidden.shape
        # Every query needs an unmasked key, or its softmax is NaN. That includes padding entries and padding frames.
        mask = Padded(hidden, frames.lengths.clamp(min=1)).compute_mask()[:, None, None]
        if self.config.reach:
            positions = torch.arange(frame_count, device=hidden.device)
            distances = (positions[:, None] - positions).abs()
            mask = (mask & (distances <= self.config.reach)) | (distances == 0)
        rotary_embedding = compute_sinusoids(frame_count, hidden_size // self.config.heads, hidden.device)
        for layer in self.layers:
            hidden = layer(hidden, frames.lengths, mask, rotary_embedding)
        return Padded(hidden, frames.lengths)


class _ConformerLayer(nn.Module):
    """Self-attention and a convolution module between two half-step feed-forward modules, `first` and `last`."""

    def __init__(self, config: ConformerConfig) -> None:
        super().__init__()
        self.first = build_feed_forward(config, nn.SiLU())
        self.attention = MultiHeadAttention(config, config.hidden)
        self.convolution = _ConvolutionModule(config)
        self.last = build_feed_forward(config, nn.SiLU())
        self.norm = nn.LayerNorm(config.hidden)

    def forward(self, hidden: Tensor, lengths: Tensor, mask: Tensor, rotary_embedding: tuple[Tensor, Tensor]) -> Tensor:
        hidden = hidden.add(self.first(hidden), alpha=0.5)
        normalized = self.attention.norm(hidden)
        queries = self.attention.project_queries(normalized)
        keys, values = self.attention.project_keys_and_values(normalized)
        queries = apply_rotary_embedding(queries, *rotary_embedding)
        keys = apply_rotary_embedding(keys, *rotary_embedding)
        hidden = hidden + self.attention(queries, (keys, values), mask)
        hidden = hidden + self.convolution(Padded(hidden, lengths))
        output: Tensor = self.norm(hidden.add(self.last(hidden), alpha=0.5))
        return output


class _ConvolutionModule(nn.Module):
    def __init__(self, config: ConformerConfig) -> None:
        super().__init__()
        size = config.hidden
        self.gate = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * size))
        padding = (0, config.kernel // 2)
        self.depthwise = nn.Conv2d(size, size, (1, config.kernel), padding=padding, groups=size, bias=False)
        self.norm = MaskedBatchNorm(size)
        self.exit = nn.Sequential(nn.SiLU(), nn.Linear(size, size), nn.Dropout(config.dropout))

    def forward(self, frames: Padded) -> Tensor:
        gated = functional.glu(self.gate(frames.data)) * frames.compute_mask()[..., None]
        convolved = self.depthwise(gated[:, None].permute(0, 3, 1, 2))[:, :, 0].mT  # in the channels-last layout
        output: Tensor = self.exit(self.norm(Padded(convolved, frames.lengths)))
        return output


def apply_rotary_embedding(vectors: Tensor, sines: Tensor, cosines: Tensor) -> Tensor:
    """Return `vectors` (..., time, size) with each pair of dimensions rotated by its frame's angle (RoPE).

    A dot product of two results depends on their positions only through the offset between them.
    """
    first_half, second_half = vectors.chunk(2, dim=-1)
    rotated = [first_half * cosines - second_half * sines, first_half * sines + second_half * cosines]
    return torch.cat(rotated, dim=-1).to(vectors.dtype)
