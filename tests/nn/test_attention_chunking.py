"""Additive attention computes its energies in chunks of beams, which bounds its memory."""

import pytest
import torch

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.layers import attention


@pytest.mark.parametrize("max_chunk_size", [1, 100, 400])
@pytest.mark.parametrize("frame_count", [9, 16, 35])
@torch.no_grad()
def test_chunked_attention_equals_unchunked_attention(monkeypatch, max_chunk_size, frame_count):
    torch.manual_seed(0)
    layer = attention.LocationConfig(kind="location", size=5, reach=2).build_module(4, 6).eval()
    encoded = pad_sequences([torch.randn(length, 4) for length in (frame_count, 4, 6)])
    inputs = (torch.randn(3, 4, 6), layer.precompute_memory(encoded), torch.rand(3, 4, frame_count))
    with torch.enable_grad():
        expected = layer(*inputs)
    monkeypatch.setattr(attention, "_CPU_CHUNK_ELEMENTS", max_chunk_size)
    torch.testing.assert_close(layer(*inputs), expected)
