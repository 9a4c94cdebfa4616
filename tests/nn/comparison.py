"""Comparing the outputs and gradients of a fast path with those of a reference implementation."""

import torch


def compute_outputs_and_gradients(outputs, inputs, module):
    """Return `outputs`, then the gradients of a fixed random projection of them for `inputs` and each parameter."""
    torch.manual_seed(1)
    loss = sum((output * torch.randn(output.shape)).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, [inputs, *module.parameters()])]


def compute_max_relative_error(actual_tensors, expected_tensors):
    pairs = zip(actual_tensors, expected_tensors, strict=True)
    errors = [(actual - expected).norm() / expected.norm() for actual, expected in pairs]
    return float(torch.stack(errors).max().detach())  # a NaN propagates, where Python's max could drop it


def assert_tensors_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
