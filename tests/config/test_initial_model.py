"""Pinning the model that a recipe starts from."""

import huggingface_hub
import pytest

from voxrepro import UserError
from voxrepro.config.initial_model import InitialModel


@pytest.fixture(autouse=True)
def use_offline_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))


def publish_revision(cache_directory, commit, weights):
    """Make `commit` the head of owner/name in a Hub cache, and return its snapshot directory."""
    repository_directory = cache_directory / "models--owner--name"
    snapshot_directory = repository_directory / "snapshots" / commit
    snapshot_directory.mkdir(parents=True)
    (snapshot_directory / "model.safetensors").write_bytes(weights)
    (repository_directory / "refs").mkdir(exist_ok=True)
    (repository_directory / "refs/main").write_text(commit)
    return snapshot_directory


@pytest.mark.parametrize("model", ["owner/name", "hf://owner/name@main"])
def test_hub_model_stays_at_its_commit_after_a_push(tmp_path, model):
    snapshot_directory = publish_revision(tmp_path, "a" * 40, b"first")
    pinned_model = InitialModel.pin_model(model, tmp_path)
    assert pinned_model.model == "hf://owner/name@" + "a" * 40
    unpinned_model = InitialModel(model=model, sha256=pinned_model.sha256)  # as version 0.1.0 stored it
    assert unpinned_model.resolve_directory(tmp_path, "tea") == snapshot_directory

    publish_revision(tmp_path, "b" * 40, b"second")
    assert pinned_model.resolve_directory(tmp_path, "tea") == snapshot_directory
    with pytest.raises(UserError, match="has changed since"):
        unpinned_model.resolve_directory(tmp_path, "tea")


def test_uncached_commit_is_an_error_offline(tmp_path):
    publish_revision(tmp_path, "a" * 40, b"first")
    with pytest.raises(UserError, match="cannot be fetched from the Hugging Face Hub"):
        InitialModel.pin_model("owner/name@" + "b" * 40, tmp_path)
