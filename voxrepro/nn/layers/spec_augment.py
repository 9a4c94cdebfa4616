"""Feature augmentation for training: SpecAugment (Park et al., 2019), frequency warping and spectral tilt."""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn import functional

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded


class SpecAugment(Config):
    """The settings of `model.masking`, and the augmentation itself. A mask's width is uniform from 0 to its limit."""

    time_starts: Probability  # that a time mask starts at a frame, so that long utterances get more masks
    frames: NonNegativeInt  # the maximum width of a time mask
    feature_masks: NonNegativeFloat  # the expected number of frequency masks
    features: NonNegativeInt  # the maximum width of a frequency mask
    time_warp: NonNegativeInt = 0  # the maximum displacement of the warp's anchor, in frames
    warp: NonNegativeFloat = 0.0  # frequency warping, as in VTLP: the standard deviation of the shift, in bands
    tilt: NonNegativeFloat = 0.0  # a random microphone response: the standard deviation of its gain, after CMVN

    def augment_features(self, features: Padded) -> Padded:
        batch_size, frame_count, band_count = features.data.shape
        device = features.data.device
        time_mask = _sample_span_mask(batch_size, frame_count, self.time_starts, self.frames, device)[:, :, None]
        band_probability = self.feature_masks / band_count
        band_mask = _sample_span_mask(batch_size, band_count, band_probability, self.features, device)[:, None]
        data = _apply_time_warp(features, self.time_warp) if self.time_warp else features.data
        if self.warp:
            data = _apply_frequency_warp(data, self.warp)
        if self.tilt:
            data = data + self.tilt * (_sample_curves(data, knot_count=5) + _sample_curves(data, knot_count=1))
        return Padded(data.masked_fill(time_mask | band_mask, 0), features.lengths)


def _apply_time_warp(features: Padded, max_shift: int) -> Tensor:
    """Return the data with one anchor frame displaced, and the frames on either side resampled to follow.

    The displacement is at most half the distance to either end, so that a short utterance loses no segment.
    """
    last_steps = features.lengths[:, None] - 1.0
    anchors = last_steps * (0.25 + torch.rand_like(last_steps) / 2)
    directions = 2 * torch.rand_like(last_steps) - 1
    max_shifts = (anchors.minimum(last_steps - anchors) / 2).clamp(max=max_shift)
    warped_anchors = anchors + directions * max_shifts
    steps = torch.arange(features.data.shape[1], device=last_steps.device)
    source_steps = torch.where(
        steps < warped_anchors,
        steps * anchors / warped_anchors,
        last_steps - (last_steps - steps) * (last_steps - anchors) / (last_steps - warped_anchors),
    )
    return features.gather_steps(source_steps.nan_to_num(0).clamp(min=0).minimum(last_steps).round().long())


def _apply_frequency_warp(data: Tensor, std: float) -> Tensor:
    """Return `data` (batch, time, bands) linearly interpolated at smoothly shifted bands."""
    band_count = data.shape[2]
    positions = torch.arange(band_count, device=data.device) + std * _sample_curves(data, knot_count=4)
    positions = positions.clamp(0, band_count - 1.001)
    lower, upper = (data.take_along_dim(positions.long() + offset, dim=2) for offset in (0, 1))
    return lower + positions.frac() * (upper - lower)


def _sample_curves(data: Tensor, knot_count: int) -> Tensor:
    """Return a piecewise linear curve through standard normal knots for each utterance, of shape (batch, 1, bands)."""
    knots = torch.randn(len(data), 1, knot_count, device=data.device)
    curves: Tensor = functional.interpolate(knots, data.shape[2], mode="linear", align_corners=True)
    return curves


def _sample_span_mask(
    batch_size: int, length: int, start_probability: float, max_width: int, device: torch.device
) -> Tensor:
    """Return a mask (batch, length) that is true within random spans."""
    positions = torch.arange(length, device=device)
    widths = torch.randint(max_width + 1, (batch_size, length), device=device)
    is_start = torch.rand(batch_size, length, device=device) < start_probability
    return (positions + widths * is_start).cummax(dim=1).values > positions
