"""LSTM layers whose outputs do not depend on padding, with fast paths for the CPU and for cuDNN."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.device import get_autocast_dtype, resolve_dtype
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.recurrent_products import prepare_cpu_product

# From this hidden size on, torch's CPU kernel is slower than _LSTMRecurrence: it computes weight gradients per step.
_MIN_STEPWISE_HIDDEN_SIZE = 512
_LENGTH_MULTIPLE = 8  # in frames; torch's CPU kernel is set up again for each new length
_MAX_UNPADDED_LENGTH = 64  # up to which padding would cost more than that setup


class BiLSTM(nn.Module):
    """One bidirectional LSTM layer. The backward direction starts at each sequence's last frame, not in the padding."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.backward_lstm = nn.LSTM(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Map (batch, time, input) to (batch, time, 2 * hidden)."""
        backward_outputs = run_lstm(self.backward_lstm, Padded(inputs, lengths).reverse_sequences())
        forward_outputs = run_lstm(self.forward_lstm, inputs)
        return torch.cat([forward_outputs, Padded(backward_outputs, lengths).reverse_sequences()], dim=-1)


def run_lstm(lstm: nn.Module, inputs: Tensor) -> Tensor:
    """Map (batch, time, input) to (batch, time, hidden) with a unidirectional, single-layer `nn.LSTM`."""
    assert isinstance(lstm, nn.LSTM)
    if not inputs.is_cpu:
        return _run_cudnn_lstm(lstm, inputs)
    # torch has no LSTM kernel for a 16-bit dtype that the CPU has to emulate.
    has_kernel = get_autocast_dtype(inputs.device) in (torch.float32, resolve_dtype(inputs.device, "auto"))
    if not has_kernel or lstm.hidden_size >= _MIN_STEPWISE_HIDDEN_SIZE:
        return _run_stepwise_lstm(lstm, inputs)
    frame_count = inputs.shape[1]
    padding = -frame_count % _LENGTH_MULTIPLE if frame_count > _MAX_UNPADDED_LENGTH else 0
    outputs: Tensor = lstm(functional.pad(inputs, (0, 0, 0, padding)))[0]
    return outputs[:, :frame_count]


def _run_cudnn_lstm(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """Run in the autocast dtype. CUDA's autocast would use fp16 even for bf16, which has no loss scaling."""
    dtype = get_autocast_dtype(inputs.device)
    parameters = list(lstm.parameters())
    flat_weights = torch.cat([parameter.flatten() for parameter in parameters]).to(dtype)
    chunks = flat_weights.split([parameter.numel() for parameter in parameters])
    weights = [chunk.view_as(parameter) for chunk, parameter in zip(chunks, parameters, strict=True)]
    zeros = inputs.new_zeros(1, len(inputs), lstm.hidden_size, dtype=dtype)
    with torch.autocast("cuda", enabled=False):
        outputs, _, _ = torch.lstm(
            inputs.to(dtype),
            (zeros, zeros),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=True,
        )
    return outputs


def _run_stepwise_lstm(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    weight_ih, weight_hh, bias_ih, bias_hh = lstm.parameters()
    projected = functional.linear(inputs.transpose(0, 1).contiguous(), weight_ih, bias_ih + bias_hh)
    with torch.autocast("cpu", enabled=False):
        states: Tensor = _LSTMRecurrence.apply(projected, weight_hh.to(projected.dtype))
    return states.transpose(0, 1)


class _LSTMRecurrence(torch.autograd.Function):
    """The recurrence. Products are in the dtype of `weight`, and the cell state in fp32, as its errors accumulate."""

    @staticmethod
    def forward(context: Any, projected: Tensor, weight: Tensor) -> Tensor:
        """Map (time, batch, 4 * hidden) to (time, batch, hidden)."""
        gates = projected.to(torch.float32, copy=True)
        states = weight.new_zeros(len(gates) + 1, gates.shape[1], weight.shape[1])
        cells = torch.zeros_like(states, dtype=torch.float32)
        add_recurrent_product = prepare_cpu_product(weight.T, *gates.shape[:2])
        candidates = torch.empty_like(cells[1:])
        cell_tanhs = torch.empty_like(cells[1:])
        gate_steps = zip(gates, *gates.chunk(4, dim=2), strict=True)
        state_steps = zip(candidates, cell_tanhs, cells, cells[1:], states, states[1:], strict=False)
        for gate_views, state_views in zip(gate_steps, state_steps, strict=True):
            step_gates, input_gate, forget_gate, cell_gate, output_gate = gate_views
            candidate, cell_tanh, previous_cell, cell, previous_state, state = state_views
            add_recurrent_product(step_gates, previous_state)
            torch.tanh(cell_gate, out=candidate)
            step_gates.sigmoid_()
            torch.mul(forget_gate, previous_cell, out=cell).addcmul_(input_gate, candidate)
            torch.mul(output_gate, torch.tanh(cell, out=cell_tanh), out=state)
        context.save_for_backward(gates, candidates, cell_tanhs, cells, states, weight)
        return states[1:]

    @staticmethod
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidates, cell_tanhs, cells, states, weight = context.saved_tensors
        input_gates, forget_gates, _, output_gates = gates.chunk(4, dim=2)
        # The derivatives with respect to the four pre-activations: of the cell for the first three, and of the state
        # for the last. The loop multiplies them in place by the gradients of the cell and of the state.
        derivatives = torch.addcmul(gates, gates, gates, value=-1)  # of the sigmoid
        input_derivatives, forget_derivatives, candidate_derivatives, output_derivatives = derivatives.chunk(4, dim=2)
        input_derivatives *= candidates
        forget_derivatives *= cells[:-1]
        torch.addcmul(input_gates, input_gates, candidates.square(), value=-1, out=candidate_derivatives)
        output_derivatives *= cell_tanhs
        tanh_derivatives = torch.addcmul(output_gates, output_gates, cell_tanhs.square(), value=-1)  # d state / d cell
        cell_derivatives, state_derivatives = torch.unflatten(derivatives, 2, (4, -1)).split(3, dim=2)
        state_gradients = output_gradients.to(torch.float32, copy=True)
        derivative_steps = zip(derivatives, cell_derivatives, state_derivatives[:, :, 0], tanh_derivatives, strict=True)
        previous_gradients = [torch.zeros_like(state_gradients[0]), *state_gradients]
        steps = zip(derivative_steps, forget_gates, state_gradients, previous_gradients, strict=False)
        cell_gradient = torch.zeros_like(cells[0])
        add_recurrent_product = prepare_cpu_product(weight, *gates.shape[:2])
        for derivative_views, forget_gate, state_gradient, previous_gradient in reversed(list(steps)):
            derivative, cell_derivative, state_derivative, tanh_derivative = derivative_views
            state_derivative *= state_gradient
            cell_derivative *= cell_gradient.addcmul_(state_gradient, tanh_derivative)[:, None]
            cell_gradient *= forget_gate
            add_recurrent_product(previous_gradient, derivative)
        gate_gradients = derivatives.to(weight.dtype)
        return gate_gradients, gate_gradients.flatten(0, 1).T @ states[:-1].flatten(0, 1)
