import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from tests.nn.comparison import compute_outputs_and_gradients
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers import convolution_blocks
from voxrepro.nn.layers.convolution_blocks import ConvolutionBlock


def run_reference_block(block, frames):
    hidden = frames.permute(2, 0, 1)[None]
    for convolution, norm in zip(block.convolutions, block.norms, strict=True):
        hidden = convolution(functional.pad(hidden, (1, 1, 1, 1), "reflect"))
        hidden = functional.leaky_relu(norm(hidden.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
    return functional.max_pool2d(hidden, (block.time_pool, 2))[0].permute(1, 2, 0)


@settings(max_examples=25)
@given(
    lengths=st.lists(st.integers(4, 70), min_size=1, max_size=4),
    time_pool=st.integers(1, 4),
    tile_elements=st.sampled_from([1, 2**19]),
    band_count=st.integers(5, 6),
)
def test_tiled_block_matches_the_reference_on_each_utterance(lengths, time_pool, tile_elements, band_count):
    torch.manual_seed(0)
    block = ConvolutionBlock(2, 3, band_count, time_pool, dropout=0).double()
    inputs = torch.randn(len(lengths), max(lengths), band_count, 2).double().requires_grad_()
    frames = Padded(inputs, torch.tensor(lengths))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convolution_blocks, "_CPU_TILE_ELEMENTS", tile_elements)
        patch.setattr(convolution_blocks, "_MIN_WINOGRAD_CHANNELS", 1)  # so that an even band_count selects Winograd
        actual = compute_outputs_and_gradients(block(frames).unpad_sequences(), inputs, block)
    reference_outputs = [run_reference_block(block, utterance) for utterance in frames.unpad_sequences()]
    torch.testing.assert_close(actual, compute_outputs_and_gradients(reference_outputs, inputs, block))
