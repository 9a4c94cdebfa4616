"""The static-shape implementations that a GPU runs, against the dynamic-shape ones of a CPU."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.factories import build_untrained_model
from tests.utils.graph_emulation import emulate_gpu
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.layers.normalization import MaskedBatchNorm
from voxrepro.nn.losses import compute_ctc_losses, compute_transducer_losses


def assert_static_equals_dynamic(function, **tolerances):
    expected = function()
    with pytest.MonkeyPatch.context() as patch:
        emulate_gpu(patch)
        actual = function()
    torch.testing.assert_close(actual, expected, **tolerances)


@pytest.mark.parametrize("family", ["wav2vec2", "wavlm"])
def test_batched_waveform_convolutions_equal_unbatched_ones(encoders, family):
    frontend = build_untrained_model(encoders / family).model.frontend
    waveforms = pad_sequences([0.2 + torch.randn(length) for length in (5000, 1, 900)])
    assert_static_equals_dynamic(lambda: frontend(waveforms).unpad_sequences(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("lengths", [(7, 2, 0), (1, 0)])
@pytest.mark.parametrize("is_training", [True, False])
def test_masked_batch_norm_equals_the_indexed_one(lengths, is_training):
    frames = Padded(torch.randn(len(lengths), 8, 4), torch.tensor(lengths))
    frames.data[~frames.compute_mask()] = torch.inf

    def normalize_frames():
        norm = MaskedBatchNorm(4).train(is_training)
        return norm(frames), norm.running_mean, norm.running_var

    assert_static_equals_dynamic(normalize_frames)


@given(
    st.integers(0, 10_000),
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 9)), min_size=1, max_size=4),
    st.booleans(),
)
def test_forward_algorithm_losses_and_gradients_equal_torch_and_torchaudio(seed, sizes, is_ctc):
    torch.manual_seed(seed)
    frame_counts, token_counts = torch.tensor(sizes).T
    targets = Padded(torch.randint(1, 4, (len(sizes), int(token_counts.max()))), token_counts)
    token_axis = [] if is_ctc else [targets.data.shape[1] + 1]
    logits = (4 * torch.randn(len(sizes), int(frame_counts.max()), *token_axis, 4)).requires_grad_()
    loss_weights = torch.rand(len(sizes))
    compute_losses = compute_ctc_losses if is_ctc else compute_transducer_losses

    def compute_losses_and_gradients():
        losses = compute_losses(Padded(logits, frame_counts), targets)
        return losses, torch.autograd.grad(losses, logits, loss_weights)

    assert_static_equals_dynamic(compute_losses_and_gradients, atol=1e-4, rtol=1e-4)
