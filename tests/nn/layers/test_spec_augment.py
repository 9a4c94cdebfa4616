import pytest
import torch

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.layers.spec_augment import SpecAugment


def augment_sequences(sequences, **settings):
    """Return the padded data after only the augmentations in `settings`."""
    torch.manual_seed(0)
    augmentation = SpecAugment(**dict.fromkeys(SpecAugment.model_fields, 0) | settings)
    return augmentation.augment_features(pad_sequences(sequences)).data


# A linear interpolation of standard normal knots has a standard deviation of 0.82. The tilt adds one more normal.
@pytest.mark.parametrize(("setting", "unit_std"), [("warp", 0.82), ("tilt", 1.29)])
def test_frequency_distortion_has_the_configured_std_and_is_constant_over_time(setting, unit_std):
    ramp = torch.arange(40.0).expand(3, 40)
    distortion = augment_sequences([ramp] * 500, **{setting: 0.5}) - ramp
    assert float(distortion[..., 3:-3].std()) == pytest.approx(0.5 * unit_std, rel=0.1)
    assert not distortion.diff(dim=1).any()


def test_masks_cover_whole_frames_and_bands_in_the_configured_fraction():
    sequences = [torch.ones(500, 80)] * 200
    mask = augment_sequences(sequences, time_starts=0.01, frames=10, feature_masks=2, features=4) == 0
    time_mask = mask.all(dim=2, keepdim=True)
    band_mask = mask.all(dim=1, keepdim=True)
    assert torch.equal(mask, time_mask | band_mask)
    assert float(time_mask.float().mean()) == pytest.approx(0.05, abs=0.008)
    assert float(band_mask.float().mean()) == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize(
    ("frame_count", "expected_max_shifts"), [(1, [0]), (2, [0]), (3, [0]), (9, [1, 2]), (200, [5])]
)
def test_time_warp_is_monotonic_and_bounded_and_preserves_the_endpoints(frame_count, expected_max_shifts):
    ramp = torch.arange(float(frame_count))[:, None]
    warped = augment_sequences([ramp] * 99 + [torch.zeros(300, 1)], time_warp=5)[:-1, :frame_count]
    assert (warped[:, [0, -1]] == ramp[[0, -1]]).all()
    assert warped.diff(dim=1).ge(0).all()
    assert (warped - ramp).abs().max() in expected_max_shifts
