import torch
from torch.nn import functional

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.layers.normalization import MaskedBatchNorm, UtteranceNorm


def test_masked_batch_norm_matches_torch_on_the_unpadded_frames():
    norm = MaskedBatchNorm(4)
    reference = torch.nn.BatchNorm1d(4)
    sequences = [torch.randn(length, 4) for length in (7, 2)]
    frames = pad_sequences(sequences)
    frames.data[1, 2:] = torch.inf
    torch.testing.assert_close(norm(frames)[frames.compute_mask()], reference(torch.cat(sequences)))
    torch.testing.assert_close(norm.running_var, reference.running_var)


def test_masked_batch_norm_is_finite_for_a_single_frame():
    assert MaskedBatchNorm(4)(pad_sequences([torch.randn(1, 4)])).isfinite().all()


def test_utterance_norm_matches_layer_norm_over_each_utterance():
    sequences = [3 + 2 * torch.randn(length, 4) for length in (7, 2)]
    expected = [functional.layer_norm(sequence, sequence.shape) for sequence in sequences]
    torch.testing.assert_close(UtteranceNorm()(pad_sequences(sequences)).unpad_sequences(), expected)
