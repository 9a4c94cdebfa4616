import json
import zlib

import pytest
import torch
from safetensors.torch import load_file, save_file

from voxrepro import UserError
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.nn.core.weights_io import migrate_weight_name
from voxrepro.nn.encoders.crdnn import CRDNNConfig
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.speechbrain import SpeechBrainSpec


@pytest.fixture(name="frontend")
def save_frontend(tmp_path):
    """Save to `tmp_path` a frontend with a BiLSTM and global CMVN, whose weights have other names in format 1."""
    encoder = CRDNNConfig(kind="crdnn", cell="lstm", channels=(2, 2), layers=1, hidden=3, output=4)
    frontend = Frontend(FrontendSpec(network=SpeechBrainSpec(fbank=FbankConfig(), encoder=encoder), frozen_steps=1))
    frontend.network.normalizer.std.uniform_(1, 2)
    frontend.save_directory(tmp_path)
    return frontend


def set_format_version(directory, version):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": version}))


def convert_to_format_1(directory):
    state = {}
    for name, tensor in load_file(directory / "model.safetensors").items():
        stored_name = name.replace("forward_lstm", "ahead").replace("backward_lstm", "back")
        state[stored_name.replace(".std", ".deviation")] = tensor.clone()
    checksum = zlib.crc32(b"".join(state[name].numpy().tobytes() for name in sorted(state)))
    save_file(state, directory / "model.safetensors", {"crc32": str(checksum)})
    set_format_version(directory, 1)


@pytest.mark.parametrize(
    ("stored_name", "expected"),
    [
        ("decoder.layers.0.said.query.weight", "decoder.layers.0.self_attention.query.weight"),
        ("decoder.layers.11.heard.norm.bias", "decoder.layers.11.cross_attention.norm.bias"),
        ("decoder.said.weight", "decoder.predictor_projection.weight"),
        ("decoder.heard.bias", "decoder.encoder_projection.bias"),
        ("encoder.layers.1.ahead.weight_ih_l0", "encoder.layers.1.forward_lstm.weight_ih_l0"),
        ("encoder.recurrent.0.back.bias_hh_l0", "encoder.recurrent.0.backward_lstm.bias_hh_l0"),
        ("network.encoder.recurrent.0.ahead.bias_ih_l0", "network.encoder.recurrent.0.forward_lstm.bias_ih_l0"),
        ("normalizer.deviation", "normalizer.std"),
        ("frontend.network.normalizer.deviation", "frontend.network.normalizer.std"),
        ("frontend.network.model.back.weight", "frontend.network.model.back.weight"),
    ],
)
def test_format_1_weight_name_is_migrated_idempotently(stored_name, expected):
    assert migrate_weight_name(stored_name) == expected
    assert migrate_weight_name(expected) == expected


def test_format_1_checksum_is_verified_on_the_stored_names(tmp_path, frontend):
    convert_to_format_1(tmp_path)
    torch.testing.assert_close(Frontend.load_directory(tmp_path).state_dict(), frontend.state_dict(), atol=0, rtol=0)


@pytest.mark.usefixtures("frontend")
def test_corrupted_format_1_weights_are_rejected(tmp_path):
    convert_to_format_1(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4)
    with pytest.raises(UserError, match=r"model\.safetensors is missing, is damaged"):
        Frontend.load_directory(tmp_path)


@pytest.mark.usefixtures("frontend")
def test_reader_of_format_1_rejects_a_saved_network(tmp_path):
    with pytest.raises(UserError, match=r"format_version 2, .* up to 1\. Upgrade voxrepro"):
        read_versioned_json(tmp_path / "config.json", FrontendSpec, max_version=1)


@pytest.mark.usefixtures("frontend")
@pytest.mark.parametrize("version", [0, 3, "2", [2]])
def test_unknown_format_version_is_rejected(tmp_path, version):
    set_format_version(tmp_path, version)
    with pytest.raises(UserError, match=r"config\.json has format_version .* up to 2\. Upgrade voxrepro"):
        Frontend.load_directory(tmp_path)
