"""Loading Hugging Face models, and rejecting those that cannot be a frontend."""

import json
import shutil
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.nn.frontends.pretrained import ignore_wavlm_mask_warning, load_frontend, load_shared_frontend
from tests.utils.audio import generate_white_noise, pad_waveforms
from voxrepro import UserError
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.frontends.frontend import Frontend


def assert_model_is_rejected(model_directory, message, **settings):
    with pytest.raises(UserError, match=message):
        load_frontend(model_directory, **settings)


@ignore_wavlm_mask_warning
@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "wavlm", "roberta"])
@pytest.mark.parametrize(
    "overrides",
    [
        {"attn_implementation": "eager"},
        {"_attn_implementation": "eager"},
        {"attn_implementation": "owner/kernel"},
        {"output_attentions": True},
    ],
)
def test_attention_implementation_in_a_config_is_ignored(tmp_path, encoders, monkeypatch, family, overrides):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    config_path = shutil.copytree(encoders / family, tmp_path / family) / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | overrides))
    frontend = load_pretrained_frontend(PretrainedConfig(model=family), base_directory=tmp_path)
    frontend.save_directory(tmp_path / "saved")
    saved_config = json.loads((tmp_path / "saved/config.json").read_text())
    saved_config["network"]["architecture"] |= overrides
    (tmp_path / "saved/config.json").write_text(json.dumps(saved_config))

    if frontend.takes_text:
        inputs = pad_sequences([frontend.tokenize_text("dim"), frontend.tokenize_text("lamp " * 9)])
    else:
        inputs = pad_waveforms(generate_white_noise(0.2), generate_white_noise(1, seed=1))
    expected = load_shared_frontend(encoders / family)(inputs).data
    assert torch.equal(frontend(inputs).data, expected)
    assert torch.equal(Frontend.load_directory(tmp_path / "saved")(inputs).data, expected)


def test_bin_weights_from_the_hub_start_no_conversion_download(tmp_path, encoders, monkeypatch):
    revision = "a" * 40
    snapshot_directory = shutil.copytree(encoders / "whisper", tmp_path / "models--owner--name/snapshots" / revision)
    torch.save(load_file(snapshot_directory / "model.safetensors"), snapshot_directory / "pytorch_model.bin")
    (snapshot_directory / "model.safetensors").unlink()
    thread_class = Mock()
    # The Hub client reads only this cache, while the code that would start the conversion sees an online Hub.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("transformers.modeling_utils.is_offline_mode", lambda: False)
    monkeypatch.setattr("transformers.modeling_utils.has_file", Mock(return_value=False))
    monkeypatch.setattr("transformers.modeling_utils.Thread", thread_class)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    load_pretrained_frontend(PretrainedConfig(model=f"owner/name@{revision}"))
    thread_class.assert_not_called()


def test_empty_directory_is_rejected(tmp_path):
    assert_model_is_rejected(tmp_path, "cannot be loaded")


def test_layer_counts_beyond_the_model_are_rejected(encoders):
    assert_model_is_rejected(encoders / "whisper", r"frontend\.layers is 3", layers=3)
    assert_model_is_rejected(encoders / "hubert", r"frontend\.freeze is 2", layers=1, freeze=2)


def test_unsupported_model_type_is_rejected(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    assert_model_is_rejected(tmp_path, "is a gpt2 model")


def test_model_for_another_sample_rate_is_rejected(tmp_path, encoders):
    shutil.copytree(encoders / "hubert", tmp_path, dirs_exist_ok=True)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(tmp_path)
    assert_model_is_rejected(tmp_path, "takes 8000 Hz")


def test_git_lfs_pointer_instead_of_weights_is_rejected(tmp_path, encoders):
    shutil.copytree(encoders / "hubert", tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    assert_model_is_rejected(tmp_path, "cannot be loaded")


def test_text_model_without_a_tokenizer_is_rejected(tmp_path, encoders):
    shutil.copytree(encoders / "roberta", tmp_path, ignore=shutil.ignore_patterns("token*"), dirs_exist_ok=True)
    assert_model_is_rejected(tmp_path, "has no tokenizer")


def test_model_with_missing_weights_is_rejected(tmp_path, encoders):
    shutil.copytree(encoders / "whisper", tmp_path, dirs_exist_ok=True)
    state = load_file(encoders / "whisper" / "model.safetensors")
    save_file({name: weight for name, weight in state.items() if "conv1" not in name}, tmp_path / "model.safetensors")
    assert_model_is_rejected(tmp_path, r"lacks weights such as encoder\.conv1")
