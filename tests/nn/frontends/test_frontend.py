"""Padding, pooling, freezing and saving, for every family of pretrained speech encoder."""

import re
from functools import cache

import pytest
import torch

from tests.nn.comparison import assert_tensors_close
from tests.nn.frontends.pretrained import (
    SPEECH_FAMILIES,
    ignore_wavlm_mask_warning,
    load_frontend,
    load_shared_frontend,
)
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.factories import build_untrained_model
from voxrepro.nn.frontends.frontend import Frontend

pytestmark = ignore_wavlm_mask_warning

BLOCK_PATTERNS = {
    "convolutions": r"encoder\.conv1|conv_layers",
    "layer 0": r"encoder\.layers\.0",
    "layer 1": r"encoder\.layers\.1",
}
build_shared_model = cache(build_untrained_model)


@pytest.mark.parametrize("family", SPEECH_FAMILIES)
@pytest.mark.parametrize("duration", [0, 0.01, 0.05, 0.617])
@torch.no_grad()
def test_encoding_is_independent_of_a_longer_and_louder_utterance_in_the_batch(encoders, family, duration):
    model = build_shared_model(encoders / family).model
    waveform = 0.001 * generate_white_noise(duration)
    [expected] = model.encode_inputs(pad_waveforms(waveform)).unpad_sequences()
    _, actual = model.encode_inputs(pad_waveforms(5 * generate_white_noise(6.17, seed=1), waveform)).unpad_sequences()
    assert len(expected) >= 1
    assert_tensors_close(actual, expected)


def test_pooling_averages_groups_of_frames(encoders):
    waveforms = pad_waveforms(generate_white_noise(0.2))
    frames = load_shared_frontend(encoders / "whisper")(waveforms).data[0]
    pooled = load_frontend(encoders / "whisper", pool=4)(waveforms).data[0]
    torch.testing.assert_close(pooled, torch.stack([group.mean(dim=0) for group in frames.split(4)]))


@pytest.mark.parametrize("family", SPEECH_FAMILIES)
def test_truncated_frontend_is_self_contained_and_frozen_after_loading(tmp_path, encoders, family):
    frontend = load_frontend(encoders / family, layers=1)
    frontend.save_directory(tmp_path)
    loaded_frontend = Frontend.load_directory(tmp_path).train()
    waveforms = pad_waveforms(generate_white_noise(1))
    assert torch.equal(loaded_frontend(waveforms).data, frontend(waveforms).data)
    assert not any(parameter.requires_grad for parameter in loaded_frontend.parameters())
    assert not any("encoder.layers.1." in name for name in loaded_frontend.state_dict())
    assert str(encoders) not in (tmp_path / "config.json").read_text()


@pytest.mark.parametrize("family", SPEECH_FAMILIES)
@pytest.mark.parametrize(
    ("freeze", "expected_blocks"),
    [
        ("none", ["convolutions", "layer 0", "layer 1"]),
        ("convolutions", ["layer 0", "layer 1"]),
        (1, ["layer 1"]),
        ("all", []),
        (True, []),
    ],
)
def test_frozen_blocks_are_cacheable_and_the_others_receive_gradients(encoders, family, freeze, expected_blocks):
    frontend = load_frontend(encoders / family, freeze=freeze, pool=2)
    waveforms = pad_waveforms(generate_white_noise(0.5))
    cached_features = frontend.run_frozen_blocks(waveforms)
    with torch.no_grad():
        expected = load_shared_frontend(encoders / family, pool=2)(waveforms).data
        torch.testing.assert_close(frontend(cached_features).data, expected)
    assert torch.equal(frontend.train().run_frozen_blocks(waveforms).data, cached_features.data)

    output = frontend(waveforms).data
    if output.requires_grad:
        output.backward(torch.randn_like(output))
    names = [name for name, parameter in frontend.named_parameters() if parameter.grad is not None]
    assert names == [name for name, parameter in frontend.named_parameters() if parameter.requires_grad]
    blocks = [block for block, pattern in BLOCK_PATTERNS.items() if re.search(pattern, " ".join(names))]
    assert blocks == expected_blocks
