"""Subsampling by strided convolutions, as in ESPnet's Conformer."""

from itertools import pairwise

from torch import nn

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.convolution_blocks import SubsamplingConfig, extend_short_clips
from voxrepro.utils.errors import UserError

_KERNEL_SIZE = 3


class StridedSubsampling(nn.Module):
    """One unpadded 3x3 convolution and a ReLU for each of `channels`, with a stride of `time_pool` by 2 bands."""

    def __init__(self, config: SubsamplingConfig, band_count: int) -> None:
        super().__init__()
        self._time_strides = config.time_pool
        self._min_length = 1
        self.layers = nn.Sequential()
        output_band_count = band_count
        for channel_counts, stride in zip(pairwise([1, *config.channels]), config.time_pool, strict=True):
            convolution = nn.Conv2d(*channel_counts, _KERNEL_SIZE, (stride, 2))
            self.layers.extend([convolution, nn.ReLU(inplace=True), nn.Dropout2d(config.channel_dropout)])
            output_band_count = (output_band_count - _KERNEL_SIZE) // 2 + 1
        if output_band_count < 1:
            raise UserError(
                f"model.encoder.channels has {len(config.channels)} convolutions, and each halves the {band_count} "
                "input features. Use fewer convolutions."
            )
        for stride in reversed(config.time_pool):
            self._min_length = (self._min_length - 1) * stride + _KERNEL_SIZE
        self.feature_dim = output_band_count * config.channels[-1]

    def forward(self, features: Padded) -> Padded:
        """Map (batch, time, bands) to (batch, subsampled time, feature_dim). No output frame depends on padding."""
        extended, lengths = extend_short_clips(features, self._min_length)
        hidden = self.layers(extended[..., None].permute(0, 3, 1, 2))  # in the channels-last layout
        for stride in self._time_strides:
            lengths = ((lengths - _KERNEL_SIZE) // stride + 1).clamp(min=0)
        return Padded(hidden.permute(0, 2, 3, 1).flatten(2), lengths)
