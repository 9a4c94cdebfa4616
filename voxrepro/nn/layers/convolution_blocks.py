"""Convolutional subsampling for the CRDNN and the Conformer, equivalent to SpeechBrain's `CNN_Block`.

A block packs a batch's utterances into one sequence, with reflection padding between them, and processes it in tiles.
So no batch padding is convolved, a tile stays in the CPU's cache, and no convolution is set up again for a new length.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.device import get_autocast_dtype
from voxrepro.nn.core.padded import Padded, get_padded_length
from voxrepro.nn.layers.normalization import apply_layer_norm
from voxrepro.nn.layers.winograd import WinogradConvolution
from voxrepro.nn.layers.winograd_fp32 import FP32WinogradConvolution
from voxrepro.utils.errors import UserError

# The number of elements in one layer's output for a tile
_CPU_TILE_ELEMENTS = 2**20
_GPU_TILE_ELEMENTS = 2**28
_TILE_FRAME_MULTIPLE = 32
_HALO_FRAMES = 2  # the context of two 3x3 convolutions, on either side
_MIN_WINOGRAD_CHANNELS = 128  # of the input

_Convolution = Callable[[Tensor], Tensor]


class SubsamplingConfig(Config):
    """The settings of the convolutional subsampling that the CRDNN and the Conformer share."""

    channels: tuple[PositiveInt, ...] = Field((128, 256), min_length=1)  # for each block of two convolutions
    time_pool: tuple[PositiveInt, ...] = (1, 2)  # the pooling size along time, after each block
    channel_dropout: Probability = 0.15  # of a block's channels, for a whole utterance

    @model_validator(mode="after")
    def _validate_block_count(self) -> Self:
        if len(self.time_pool) != len(self.channels):
            raise ValueError(
                f"time_pool and channels must have the same length, not {len(self.time_pool)} and {len(self.channels)}"
            )
        return self


class ConvSubsampling(nn.Sequential):
    """A stack of convolution blocks, each of which pools along time and halves the bands."""

    def __init__(self, config: SubsamplingConfig, band_count: int) -> None:
        block_count = len(config.channels)
        if band_count < 2**block_count:
            raise UserError(
                f"model.encoder.channels has {block_count} blocks, and each halves the {band_count} input features. "
                "Use fewer blocks."
            )
        super().__init__()
        for channel_counts, time_pool in zip(pairwise([1, *config.channels]), config.time_pool, strict=True):
            self.append(ConvolutionBlock(*channel_counts, band_count, time_pool, config.channel_dropout))
            band_count //= 2
        self.feature_dim = band_count * config.channels[-1]
        # Reflection padding needs two frames.
        self._min_length = math.prod(config.time_pool[:-1]) * max(config.time_pool[-1], 2)

    def forward(self, features: Padded) -> Padded:
        """Map (batch, time, bands) to (batch, pooled time, feature_dim)."""
        extended, lengths = extend_short_clips(features, self._min_length)
        frames = Padded(extended[..., None], lengths)
        for block in self:
            frames = block(frames)
        return Padded(frames.data.flatten(2), frames.lengths)


class ConvolutionBlock(nn.Module):
    """Two 3x3 convolutions with reflection padding, layer norm and leaky ReLU, then max pooling and dropout.

    Its tiles are (time, bands, channels), the layout that suits both the convolution and the norm.
    """

    def __init__(
        self, input_channels: int, output_channels: int, band_count: int, time_pool: int, dropout: float
    ) -> None:
        super().__init__()
        self.time_pool = time_pool
        self._frame_size = band_count * output_channels
        input_sizes = (input_channels, output_channels)
        self.convolutions = nn.ModuleList(nn.Conv2d(size, output_channels, 3) for size in input_sizes)
        self.norms = nn.ModuleList(nn.LayerNorm([band_count, output_channels]) for _ in self.convolutions)
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, frames: Padded) -> Padded:
        """Map (batch, time, bands, channels) to the same, pooled. Each length must be at least 2 and `time_pool`."""
        frame_multiple = math.lcm(_TILE_FRAME_MULTIPLE, self.time_pool)
        layout = _compute_packed_layout(frames, self.time_pool, frame_multiple)
        tile_elements = _CPU_TILE_ELEMENTS if frames.data.is_cpu else _GPU_TILE_ELEMENTS
        tile_length = frame_multiple * max(tile_elements // (self._frame_size * frame_multiple), 1)
        spans = [(start, min(start + tile_length, layout.length)) for start in range(0, layout.length, tile_length)]
        source_indices = torch.cat([layout.source_indices[start : end + 2 * _HALO_FRAMES] for start, end in spans])
        packed = frames.data.flatten(0, 1).index_select(0, source_indices)
        convolutions = [_prepare_convolution(convolution, frames.data) for convolution in self.convolutions]
        tiles = packed.split([end - start + 2 * _HALO_FRAMES for start, end in spans])
        pooled_tiles = []
        for tile, (start, end) in zip(tiles, spans, strict=True):
            reflection_indices = (layout.reflection_indices[start : end + 2] - start).clamp(0, end - start + 1)
            pooled_tiles.append(self._process_tile(convolutions, tile, reflection_indices))

        lengths = frames.lengths // self.time_pool
        steps = torch.arange(get_padded_length(lengths, frames.data.shape[1] // self.time_pool), device=lengths.device)
        positions = layout.starts[:, None] // self.time_pool + steps.minimum(lengths[:, None] - 1)
        hidden = torch.cat(pooled_tiles).index_select(0, positions.flatten()).unflatten(0, positions.shape)
        return Padded(self.dropout(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), lengths)

    def _process_tile(self, convolutions: list[_Convolution], tile: Tensor, reflection_indices: Tensor) -> Tensor:
        hidden = convolutions[0](_ReflectBands.apply(tile))
        hidden = functional.leaky_relu(apply_layer_norm(self.norms[0], hidden))
        hidden = convolutions[1](_ReflectBands.apply(hidden.index_select(0, reflection_indices)))
        hidden = apply_layer_norm(self.norms[1], hidden)
        # The activation is monotonic, so it commutes with max pooling, after which there are fewer values.
        pooled = functional.max_pool2d(hidden[None].permute(0, 3, 1, 2), (self.time_pool, 2))
        return functional.leaky_relu(pooled.permute(0, 2, 3, 1).squeeze(0))


def _prepare_convolution(convolution: nn.Module, frames: Tensor) -> _Convolution:
    """Return a function that applies `convolution` to a tile of `frames`, by Winograd's algorithm where faster."""
    assert isinstance(convolution, nn.Conv2d)
    assert convolution.bias is not None
    if frames.is_cpu and convolution.in_channels >= _MIN_WINOGRAD_CHANNELS and frames.shape[2] % 2 == 0:
        is_fp32 = get_autocast_dtype(frames.device) == torch.float32
        return (FP32WinogradConvolution if is_fp32 else WinogradConvolution)(convolution.weight, convolution.bias)
    return lambda tile: convolution(tile[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(0)


def extend_short_clips(features: Padded, min_length: int) -> Padded:
    """Return `features` with each last frame repeated up to `min_length`. A padding entry keeps its length of 0."""
    steps = torch.arange(max(features.data.shape[1], min_length), device=features.data.device)
    extended = features.gather_steps(steps.minimum(features.lengths[:, None] - 1))
    return Padded(extended, features.lengths.clamp(min=min_length) * (features.lengths > 0))


class _ReflectBands(torch.autograd.Function):
    """Reflection padding of (time, bands, channels). torch's CUDA kernel would transpose it to channels first."""

    @staticmethod
    def forward(context: Any, tile: Tensor) -> Tensor:
        return torch.cat([tile[:, 1:2], tile, tile[:, -2:-1]], dim=1)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> Tensor:
        gradient = output_gradient[:, 1:-1].clone(memory_format=torch.contiguous_format)
        gradient[:, 1].add_(output_gradient[:, 0])
        gradient[:, -2].add_(output_gradient[:, -1])
        return gradient


class _PackedLayout(NamedTuple):
    """The positions of a batch's frames in one packed sequence.

    An utterance starts at a multiple of the pooling size. The adjacent positions hold its reflection padding.
    """

    length: int
    starts: Tensor  # (batch,)
    source_indices: Tensor  # for each position from -2 to length + 1, its index in (batch * time)
    reflection_indices: Tensor  # for each position from -1 to length, the position that it copies, counted from -1


def _compute_packed_layout(frames: Padded, time_pool: int, length_multiple: int) -> _PackedLayout:
    batch_size, frame_count = frames.data.shape[:2]
    # Each utterance takes its frames and two of reflection padding, rounded up to a multiple of time_pool.
    packed_lengths = (frames.lengths + 2 + time_pool - 1) // time_pool * time_pool
    ends = packed_lengths.cumsum(0)
    starts = ends - packed_lengths
    max_length = batch_size * math.ceil((frame_count + 2) / time_pool) * time_pool
    length = math.ceil(get_padded_length(ends, max_length) / length_multiple) * length_multiple
    positions = torch.arange(-_HALO_FRAMES, length + _HALO_FRAMES, device=frames.lengths.device)
    batch_indices = (torch.searchsorted(starts, positions + 1, right=True) - 1).clamp(0, batch_size - 1)
    last_steps = frames.lengths[batch_indices] - 1
    steps = (positions - starts[batch_indices]).abs()  # reflected at the first frame
    steps = (last_steps - (last_steps - steps).abs()).clamp(min=0)  # and at the last one
    source_indices = batch_indices * frame_count + steps
    reflection_indices = (starts[batch_indices] + steps + 1)[1:-1]
    return _PackedLayout(length, starts, source_indices, reflection_indices)
