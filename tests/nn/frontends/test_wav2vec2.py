from unittest import mock

import pytest
import torch
import transformers

from tests.nn.comparison import assert_tensors_close
from tests.nn.frontends.pretrained import (
    WAV2VEC2_FAMILIES,
    ignore_wavlm_mask_warning,
    load_frontend,
    load_shared_frontend,
)
from tests.utils.audio import generate_white_noise, pad_waveforms
from voxrepro.nn.layers import cpu_dropout


@ignore_wavlm_mask_warning
@pytest.mark.parametrize("family", WAV2VEC2_FAMILIES)
@torch.no_grad()
def test_wav2vec2_matches_transformers_on_one_utterance(encoders, family):
    waveform = generate_white_noise(1) + 0.2
    inputs = transformers.Wav2Vec2FeatureExtractor()(waveform, sampling_rate=16000, return_tensors="pt").input_values
    expected = transformers.AutoModel.from_pretrained(encoders / family)(inputs).last_hidden_state
    assert_tensors_close(load_shared_frontend(encoders / family)(pad_waveforms(waveform)).data, expected)


@pytest.mark.parametrize(("dropout", "is_deterministic"), [(None, False), (0, True)])
def test_dropout_replaces_the_probabilities_of_the_pretrained_model(encoders, dropout, is_deterministic):
    frontend = load_frontend(encoders / "wav2vec2", freeze="convolutions", dropout=dropout).train()
    inputs = pad_waveforms(generate_white_noise(0.5))
    assert torch.equal(frontend(inputs).data, frontend(inputs).data) == is_deterministic


def test_training_on_a_cpu_uses_the_fast_dropout_with_the_gradients_of_torchs_attention(encoders, monkeypatch):
    frontend = load_frontend(encoders / "wav2vec2", freeze="convolutions", dropout=1e-9)  # so that nothing is dropped
    inputs = pad_waveforms(generate_white_noise(0.5), generate_white_noise(0.2))
    parameters = [parameter for parameter in frontend.parameters() if parameter.requires_grad]
    compute_weights = mock.Mock(wraps=cpu_dropout.compute_attention_weights)
    monkeypatch.setattr(cpu_dropout, "compute_attention_weights", compute_weights)
    expected = torch.autograd.grad(frontend.eval()(inputs).data.sin().sum(), parameters)
    compute_weights.assert_not_called()
    actual = torch.autograd.grad(frontend.train()(inputs).data.sin().sum(), parameters)
    compute_weights.assert_called()
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
