"""Normalization layers whose statistics exclude padding."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded


class GlobalCMVN(nn.Module):
    """Mean and variance normalization of each feature, with the training set's statistics (`InputNormalization`)."""

    mean: Tensor
    std: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_dim))
        self.register_buffer("std", torch.ones(feature_dim))

    def fit_statistics(self, batches: Iterable[Padded]) -> None:
        frames = torch.cat([batch.data[batch.compute_mask()] for batch in batches])
        self.mean = frames.mean(dim=0)
        self.std = frames.std(dim=0, correction=0).clamp(min=1e-3)

    def forward(self, features: Padded) -> Padded:
        return Padded((features.data - self.mean) / self.std, features.lengths)


class UtteranceNorm(nn.Module):
    """Mean and variance normalization of each utterance, over both time and features."""

    def forward(self, features: Padded) -> Padded:
        return normalize_utterances(features, eps=1e-5)


class MaskedBatchNorm(nn.BatchNorm1d):
    """Batch normalization over the frames within each utterance's length."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, frames: Padded) -> Tensor:  # type: ignore[override]
        """Map (batch, time, features) to the same shape, with zeros for padding."""
        if uses_static_shapes(frames.data.device):
            return self._normalize_with_mask(frames)
        indices = frames.compute_mask().flatten().nonzero()[:, 0]
        flat_frames = frames.data.flatten(0, 1)
        uses_batch_statistics = self.training and len(indices) > 1  # one frame has no variance
        mean = self.running_mean.clone()
        variance = self.running_var.clone()
        unpadded = flat_frames.index_select(0, indices)
        normalized = functional.batch_norm(
            unpadded, mean, variance, self.weight, self.bias, uses_batch_statistics, self.momentum
        )
        if uses_batch_statistics:
            self._store_statistics(mean, variance)
        return normalized.new_zeros(flat_frames.shape).index_copy_(0, indices, normalized).view_as(frames.data)

    def _normalize_with_mask(self, frames: Padded) -> Tensor:
        mask = frames.compute_mask()[..., None]
        values = frames.data.where(mask, 0)
        mean = self.running_mean
        variance = self.running_var
        if self.training:
            count = frames.lengths.sum()
            mean = (values.sum(dim=(0, 1), dtype=torch.float32) / count).where(count > 1, mean)
        centered = (values - mean) * mask
        if self.training:
            variance = (centered.square().sum(dim=(0, 1)) / count).where(count > 1, variance)
            with torch.no_grad():
                unbiased = variance * count / (count - 1)  # not finite for one frame, and then not stored
                self._store_statistics(
                    self.running_mean.lerp(mean, self.momentum), self.running_var.lerp(unbiased, self.momentum)
                )
        normalized = torch.addcmul(self.bias, centered, self.weight * (variance + self.eps).rsqrt())
        return normalized.to(values.dtype).where(mask, 0)

    def _store_statistics(self, mean: Tensor, variance: Tensor) -> None:
        """Store only the finite values, so that a step that is skipped for a NaN does not corrupt the statistics."""
        for buffer, statistic in ((self.running_mean, mean), (self.running_var, variance)):
            buffer.copy_(statistic.where(statistic.isfinite(), buffer))


def normalize_utterances(features: Padded, eps: float) -> Padded:
    """Return (batch, time, features) with zero mean and unit variance over each utterance, and zeros for padding."""
    mask = features.compute_mask()[..., None]
    counts = features.lengths[:, None, None] * features.data.shape[2]
    values = features.data.float() * mask
    centered = (values - values.sum(dim=(1, 2), keepdim=True) / counts) * mask
    variance = centered.square().sum(dim=(1, 2), keepdim=True) / counts
    return Padded(centered * (variance + eps).rsqrt(), features.lengths)


def apply_layer_norm(norm: nn.Module, values: Tensor) -> Tensor:
    """Return the layer norm in the dtype of `values`. CUDA's autocast would convert these large tensors to fp32."""
    assert isinstance(norm, nn.LayerNorm)
    dtype = norm.weight.dtype if values.is_cpu else values.dtype
    with torch.autocast("cuda", enabled=False):
        return functional.layer_norm(
            values, norm.normalized_shape, norm.weight.to(dtype), norm.bias.to(dtype), norm.eps
        )
