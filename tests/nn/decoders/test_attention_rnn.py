import pytest
import torch

from tests.nn.comparison import assert_tensors_close
from tests.nn.speechbrain_reference import RNN
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.decoders.attention_rnn import AttentionRNNConfig

# From substrings of SpeechBrain's weight names to those of AttentionRNNDecoder, applied in order
WEIGHT_RENAMES = {
    "rnn.rnn_cells": "cells",
    "proj": "merge",
    "attn.mlp_enc": "attention.key",
    "attn.mlp_out": "attention.value",
    "attn.mlp_dec": "attention.query",
    "attn.mlp_attn": "attention.energy",
    "attn.mlp_loc": "attention.location.output",
    "attn.conv_loc": "attention.location.filters",
}


@pytest.mark.parametrize(("cell", "layer_count", "attention"), [("gru", 1, "location"), ("lstm", 3, "content")])
def test_decoder_matches_speechbrain(cell, layer_count, attention):
    torch.manual_seed(0)
    reference = RNN.AttentionalRNNDecoder(
        cell, attention, 12, 9, layer_count, 7, 5, channels=10, kernel_size=100
    ).eval()
    attention_settings = {"kind": attention, "size": 9}
    config = AttentionRNNConfig(kind=cell, layers=layer_count, hidden=12, embedding=5, attention=attention_settings)
    decoder = config.build_module(encoder_size=7, vocab_size=4).eval()
    state = decoder.state_dict()
    for name, weight in reference.state_dict().items():
        if name.startswith("attn."):
            weight *= 4  # so that the attention weights are far from uniform
        for substring, replacement in WEIGHT_RENAMES.items():
            name = name.replace(substring, replacement)
        state[name] = weight.view_as(state[name])
    decoder.load_state_dict(state)
    encoded = torch.randn(1, 130, 7)
    tokens = torch.randint(4, (1, 11))
    reference_hidden, _ = reference(decoder.embedding(tokens), encoded, torch.ones(1))
    assert_tensors_close(decoder(pad_sequences(list(encoded)), tokens), decoder.output(reference_hidden))
