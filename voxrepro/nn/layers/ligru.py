"""A bidirectional light GRU layer (LiGRU; Ravanelli et al., 2018) whose outputs do not depend on padding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.normalization import MaskedBatchNorm
from voxrepro.nn.layers.recurrent_products import add_product

_MIN_16_BIT_GATE_SIZE = 1024  # 2 * hidden


class LiGRU(nn.Module):
    """A GRU without a reset gate, with a ReLU candidate and batch norm. Both directions share their weights."""

    def __init__(self, input_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.input = nn.Linear(input_size, 2 * hidden_size, bias=False)
        self.norm = MaskedBatchNorm(2 * hidden_size, momentum=0.05)
        self.weight_hh = nn.Parameter(torch.empty(2 * hidden_size, hidden_size))
        nn.init.orthogonal_(self.weight_hh)
        self.dropout = dropout

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Map (batch, time, input) to (batch, time, 2 * hidden)."""
        # With shared weights, one projection serves both directions.
        projected = self.norm(Padded(self.input(inputs), lengths))
        weight: Tensor = self.weight_hh
        # A 16-bit product costs two more calls per step, and is faster only in a wide CPU layer.
        if inputs.is_cpu and len(weight) >= _MIN_16_BIT_GATE_SIZE:
            weight = weight.to(projected.dtype)
        bidirectional = torch.cat([projected, Padded(projected, lengths).reverse_sequences()]).transpose(0, 1)
        ones = self.weight_hh.new_ones(bidirectional.shape[1], weight.shape[1])
        dropout_mask = functional.dropout(ones, self.dropout, self.training)
        with torch.autocast(inputs.device.type, enabled=False):
            states = _LiGRURecurrence.apply(bidirectional, weight, dropout_mask)
            forward_states, backward_states = states.transpose(0, 1).chunk(2)
        return torch.cat([forward_states, Padded(backward_states, lengths).reverse_sequences()], dim=-1)


class _LiGRURecurrence(torch.autograd.Function):
    """The recurrence, with an explicit backward pass that keeps all non-recurrent work out of the loop over time."""

    @staticmethod
    def forward(context: Any, projected: Tensor, weight: Tensor, dropout_mask: Tensor) -> Tensor:
        """Map (time, batch, 2 * hidden) to (time, batch, hidden). `dropout_mask` is (batch, hidden)."""
        # In 16 bits, rounding errors would accumulate over time.
        gates = projected.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        candidates, update_gates = gates.chunk(2, dim=-1)
        states = gates.new_zeros(len(gates) + 1, *dropout_mask.shape)
        transposed_weight = weight.T.contiguous()
        steps = zip(gates, candidates, update_gates, states, states[1:], strict=False)
        for step_gates, candidate, update_gate, previous_state, state in steps:
            add_product(step_gates, previous_state, transposed_weight)
            torch.lerp(candidate.relu_().mul_(dropout_mask), previous_state, update_gate.sigmoid_(), out=state)
        context.save_for_backward(gates, states, weight, dropout_mask)
        return states[1:]

    @staticmethod
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, states, weight, dropout_mask = context.saved_tensors
        candidates, update_gates = gates.chunk(2, dim=-1)
        previous_states = states[:-1]
        # The derivatives (time, batch, 2, hidden) of each state with respect to its two pre-activations.
        # Multiplying them in place by the state's gradient gives the gradients of the pre-activations.
        derivatives = torch.stack([dropout_mask * (candidates > 0), (previous_states - candidates) * update_gates], 2)
        derivatives = derivatives * (1 - update_gates)[:, :, None]
        state_gradients = output_gradients.clone(memory_format=torch.contiguous_format)
        flat_derivatives = derivatives.flatten(2)
        previous_gradients = [torch.zeros_like(dropout_mask), *state_gradients]
        steps = zip(derivatives, flat_derivatives, update_gates, state_gradients, previous_gradients, strict=False)
        for derivative, flat_derivative, update_gate, state_gradient, previous_gradient in reversed(list(steps)):
            derivative.mul_(state_gradient[:, None])
            add_product(previous_gradient.addcmul_(state_gradient, update_gate), flat_derivative, weight)
        gate_gradients = derivatives.flatten(2).to(weight.dtype)
        weight_gradient = gate_gradients.flatten(0, 1).T @ previous_states.flatten(0, 1).to(weight.dtype)
        return gate_gradients, weight_gradient, None
