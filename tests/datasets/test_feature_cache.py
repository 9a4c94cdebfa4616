"""The feature cache's files."""

import pytest
import torch
from safetensors.numpy import load_file, save_file

from voxrepro import UserError
from voxrepro.datasets.feature_cache import CachedFeatureDataset, write_feature_cache


@pytest.fixture(name="index_path")
def write_minimal_cache(tmp_path):
    write_feature_cache(tmp_path / "train", 1, 1, [((0, 0), torch.ones(2, 5))])
    return tmp_path / "train.safetensors"


def test_views_round_trip_and_the_augmented_ones_repeat(tmp_path):
    features = {(index, view): torch.randn(1 + index + view, 5) for view in (2, 0, 1) for index in (1, 0)}
    write_feature_cache(tmp_path / "train", 2, 3, features.items())
    dataset = CachedFeatureDataset(tmp_path / "train", [])
    for view, stored_view in enumerate([0, 1, 2, 1, 2]):
        torch.testing.assert_close(dataset.load_view(1, view), features[1, stored_view], atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("metadata", "version"), [({"format_version": "0"}, "0"), ({"format_version": "2"}, "2"), (None, "None")]
)
def test_other_format_version_is_a_user_error(tmp_path, index_path, metadata, version):
    save_file(load_file(index_path), index_path, metadata)
    with pytest.raises(UserError, match=rf"train\.safetensors has .*format_version {version}, .* only 1\..*dvc repro"):
        CachedFeatureDataset(tmp_path / "train", [])


@pytest.mark.parametrize("is_missing", [False, True])
def test_truncated_or_missing_index_is_a_user_error(tmp_path, index_path, is_missing):
    index_path.write_bytes(index_path.read_bytes()[:-1])
    if is_missing:
        index_path.unlink()
    with pytest.raises(UserError, match=r"train\.safetensors.* is missing or corrupt.*dvc repro"):
        CachedFeatureDataset(tmp_path / "train", [])
