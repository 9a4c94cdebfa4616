import itertools

import torch
from torch.nn import functional

from tests.nn.comparison import compute_max_relative_error, compute_outputs_and_gradients
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.ligru import LiGRU


def run_reference_ligru(layer, inputs, lengths):
    """Return the same as `layer`, computed one utterance and one frame at a time, with autograd."""
    batch_size, frame_count, _ = inputs.shape
    hidden_size = layer.weight_hh.shape[1]
    projected = layer.norm(Padded(layer.input(inputs), lengths))
    dropout_masks = functional.dropout(torch.ones(2, batch_size, hidden_size), layer.dropout)
    outputs = torch.zeros(batch_size, frame_count, 2, hidden_size)
    for direction, index in itertools.product(range(2), range(batch_size)):
        state = torch.zeros(hidden_size)
        steps = range(lengths[index])
        for step in reversed(steps) if direction else steps:
            candidate, update = (projected[index, step] + layer.weight_hh @ state).chunk(2)
            candidate = candidate.relu() * dropout_masks[direction, index]
            state = update.sigmoid() * state + (1 - update.sigmoid()) * candidate
            outputs[index, step, direction] = state
    return outputs.flatten(2)


def test_ligru_outputs_and_gradients_match_autograd_with_dropout():
    layer = LiGRU(3, 4, dropout=0.3)
    inputs = torch.randn(2, 5, 3, requires_grad=True)
    lengths = torch.tensor([5, 3])
    results = []
    for run_layer in (LiGRU.forward, run_reference_ligru):
        torch.manual_seed(1)  # for the same dropout mask
        outputs = Padded(run_layer(layer, inputs, lengths), lengths).unpad_sequences()
        results.append(compute_outputs_and_gradients(outputs, inputs, layer))
    actual, expected = results
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_wide_ligru_in_bf16_is_close_to_fp32():
    torch.manual_seed(0)
    layer = LiGRU(5, 512, dropout=0)
    inputs = torch.randn(2, 30, 5, requires_grad=True)
    lengths = torch.tensor([30, 30])
    expected = compute_outputs_and_gradients([layer(inputs, lengths)], inputs, layer)
    with torch.autocast("cpu"):
        outputs = layer(inputs, lengths)
    error = compute_max_relative_error(compute_outputs_and_gradients([outputs], inputs, layer), expected)
    assert error > 0  # so bf16 was used
    assert error < 0.06
