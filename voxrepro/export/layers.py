"""Traceable forward passes, for one unpadded utterance, of the layers whose fast paths loop over frames in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.convolution_blocks import ConvolutionBlock
from voxrepro.nn.layers.ligru import LiGRU
from voxrepro.nn.layers.lstm import BiLSTM

_ONNX_LSTM_GATE_ORDER = [0, 3, 1, 2]  # input, output, forget and cell, as indices of torch's gates
_OPEN_GATE_BIAS = 100.0  # its sigmoid is 1 in fp32


@contextmanager
def use_traceable_layers(model: nn.Module) -> Iterator[None]:
    """Replace the forward passes of `model`'s layers within the block. The recurrent ones work only when traced."""
    modules = [module for module in model.modules() if type(module) in _FORWARD_FUNCTIONS]
    for module in modules:
        vars(module)["forward"] = partial(_FORWARD_FUNCTIONS[type(module)], module)
    try:
        yield
    finally:
        for module in modules:
            del vars(module)["forward"]


def _run_bilstm(layer: BiLSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    directions = zip(layer.forward_lstm.parameters(), layer.backward_lstm.parameters(), strict=True)
    input_weights, recurrent_weights, *biases = (
        torch.stack(pair).unflatten(1, (4, -1))[:, _ONNX_LSTM_GATE_ORDER].flatten(1, 2) for pair in directions
    )
    weights = [input_weights, recurrent_weights, torch.cat(biases, dim=1)]
    return _run_bidirectional_operator("LSTM", inputs, weights, {})


def _run_ligru(layer: LiGRU, inputs: Tensor, lengths: Tensor) -> Tensor:
    """A LiGRU is a GRU with a ReLU candidate and an open reset gate. Its batch norm folds into the input weights."""
    norm = layer.norm
    scales = norm.weight * (norm.running_var + norm.eps).rsqrt()

    def order_gates(weight: Tensor, reset_value: float = 0.0) -> Tensor:
        candidate, update_gate = weight.chunk(2)
        gates = torch.cat([update_gate, torch.full_like(update_gate, reset_value), candidate])
        return torch.stack([gates, gates])

    biases = order_gates(norm.bias - norm.running_mean * scales, _OPEN_GATE_BIAS)
    weights = [
        order_gates(layer.input.weight * scales[:, None]),
        order_gates(layer.weight_hh),
        torch.cat([biases, torch.zeros_like(biases)], dim=1),
    ]
    return _run_bidirectional_operator("GRU", inputs, weights, {"activations": ["Sigmoid", "Relu"] * 2})


def _run_bidirectional_operator(name: str, inputs: Tensor, weights: list[Tensor], attributes: dict[str, Any]) -> Tensor:
    """Map (1, time, input) to (1, time, 2 * hidden). `weights` are the W, R and B of the ONNX operator `name`."""
    hidden_size = weights[1].shape[2]
    frame_count = inputs.shape[1]
    outputs = torch.onnx.ops.symbolic(
        name,
        [inputs.transpose(0, 1), *weights],
        {"direction": "bidirectional", "hidden_size": hidden_size, **attributes},
        dtype=inputs.dtype,
        shape=(frame_count, 2, 1, hidden_size),
    )
    return outputs.reshape(1, frame_count, 2 * hidden_size)


def _run_convolution_block(block: ConvolutionBlock, frames: Padded) -> Padded:
    hidden = frames.data.permute(0, 3, 1, 2)
    for convolution, norm in zip(block.convolutions, block.norms, strict=True):
        hidden = convolution(functional.pad(hidden, (1, 1, 1, 1), "reflect"))
        hidden = functional.leaky_relu(norm(hidden.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
    pooled = functional.max_pool2d(hidden, (block.time_pool, 2))
    return Padded(pooled.permute(0, 2, 3, 1), frames.lengths // block.time_pool)


def _run_embedding_bag(bag: nn.EmbeddingBag, ids: Tensor) -> Tensor:
    assert bag.mode == "sum"
    assert bag.padding_idx is not None
    return (functional.embedding(ids, bag.weight) * (ids != bag.padding_idx)[..., None]).sum(dim=1)


_FORWARD_FUNCTIONS: dict[type, Callable[..., Any]] = {
    BiLSTM: _run_bilstm,
    LiGRU: _run_ligru,
    ConvolutionBlock: _run_convolution_block,
    nn.EmbeddingBag: _run_embedding_bag,
}
