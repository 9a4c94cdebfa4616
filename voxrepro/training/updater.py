"""One optimizer step, in mixed precision. The device decides whether to skip it, and the host reads that later.

A step is two functions that never synchronize with the host, and that a GPU replays as CUDA graphs: one adds a batch's
gradients to a buffer, and one updates the parameters. Between them, the buffer is all-reduced.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from voxrepro.nn.core.cuda_graphs import GraphCache
from voxrepro.nn.core.device import copy_to_device, enable_autocast, resolve_dtype, uses_static_shapes
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import Batch, StepBatches
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.step_monitor import StepResult

_FP16_INITIAL_LOSS_SCALE = 2.0**16  # so that small gradients do not underflow
_FP16_GROWTH_FACTOR = 2 ** (1 / 2000)  # of the loss scale at each step; an overflow halves the scale instead
_ALIGNMENT = 32  # elements; vectorized kernels need each gradient to start on such a boundary
_GRADIENT_TOLERANCE = 0.03  # atomic additions in 16 bits round differently from run to run


class ParameterUpdater:
    """The optimizer step, with gradient accumulation, loss scaling, all-reduce and gradient clipping."""

    def __init__(self, model: TrainableModel, config: TrainConfig, context: DistributedContext) -> None:
        self._model = model
        self._config = config
        self._context = context
        self.dtype = resolve_dtype(context.device, config.precision)
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        context.broadcast_tensors([parameter.detach() for parameter in self._parameters])
        pretrained_parameters = set(model.get_pretrained_parameters()) if config.frontend else set()
        groups = [
            {"params": [parameter for parameter in self._parameters if parameter not in pretrained_parameters]},
            {"params": [parameter for parameter in self._parameters if parameter in pretrained_parameters]},
        ]
        self._optimizer: Any = config.optimizer.build_optimizer(groups, config.weight_decay)
        initial_scale = _FP16_INITIAL_LOSS_SCALE if self.dtype == torch.float16 else 1.0
        self._loss_scale = torch.full((), initial_scale, device=context.device)
        # One process on a CPU frees its gradients after each step instead, which lowers its peak memory.
        self._has_gradient_buffer = context.world_size > 1 or uses_static_shapes(context.device)
        self._totals, self._buffer = self._allocate_buffer()
        self._allocate_optimizer_state()
        self.gradient_graphs = GraphCache(
            self._accumulate_gradients, context.device, _GRADIENT_TOLERANCE, self._get_gradient_state
        )
        self.update_graphs = GraphCache(self._update_parameters, context.device, get_state=self._get_update_state)

    def run_step(self, step: StepBatches, learning_rates: Sequence[float]) -> StepResult:
        """Update the parameters from the batches of all processes, as if they were one batch.

        `learning_rates` has the main learning rate, and optionally the frontend's.
        """
        scalars = torch.tensor([1 / step.token_count, step.utterance_count, *learning_rates], dtype=torch.float32)
        scalars = copy_to_device(scalars, self._context.device)
        idle_parameters = self._model.get_idle_parameters()
        parameters_to_clear = idle_parameters if self._has_gradient_buffer else self._parameters
        for parameter in parameters_to_clear:
            parameter.grad = None
        mode = (self._model.training, len(idle_parameters))  # part of a graph's signature, so each has separate graphs
        try:
            losses = self._compute_gradients(step.batches, scalars[0], mode)
        except torch.OutOfMemoryError:
            if not self.gradient_graphs.is_enabled:
                raise
            losses = None  # the exception holds the failed attempt's activations until this block ends
        if losses is None:
            self.gradient_graphs.disable_replay("the GPU has too little memory for them")
            losses = self._compute_gradients(step.batches, scalars[0], mode)
        self._context.all_reduce_tensor(self._buffer)
        summary = self.update_graphs(scalars[1], scalars[2:], mode)
        ids = [utterance_id for batch in step.batches for utterance_id in batch.ids]
        return StepResult(ids, step.token_count, torch.cat([summary, *losses]))

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict()["state"], "loss_scale": self._loss_scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Copy in place, so that captured graphs stay valid."""
        for index, tensors in self._optimizer.state_dict()["state"].items():
            for name, tensor in tensors.items():
                tensor.copy_(state["optimizer"][index][name])
        if self.dtype == torch.float16:
            self._loss_scale.copy_(state["loss_scale"])

    def _compute_gradients(self, batches: list[Batch], loss_weight: Tensor, mode: object) -> list[Tensor]:
        """Return each batch's losses, without those of its padding entries."""
        self._buffer.zero_()
        return [
            self.gradient_graphs(batch.inputs, batch.targets, loss_weight, mode)[: len(batch.ids)] for batch in batches
        ]

    def _accumulate_gradients(self, inputs: Padded, targets: Padded, loss_weight: Tensor, mode: object) -> Tensor:
        with enable_autocast(self._context.device, self.dtype):
            losses: Tensor = self._model(inputs, targets, self._config.label_smoothing)
        is_infeasible = losses.isposinf()
        loss = losses.masked_fill(is_infeasible, 0).sum()
        (loss * (self._loss_scale * loss_weight)).backward()
        self._totals += torch.stack([loss.detach(), is_infeasible.sum()])
        return losses.detach()

    def _update_parameters(self, utterance_count: Tensor, learning_rates: Tensor, mode: object) -> Tensor:
        """Return (3,): the summed loss, whether it diverged, and whether most targets were infeasible for CTC."""
        loss, infeasible_count = self._totals
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        norm = nn.utils.get_total_norm(gradients) / self._loss_scale
        # In fp16, gradients that overflow are routine: the step is skipped, and the scale lowered.
        has_overflowed = loss.isfinite() & ~norm.isfinite() & (self._loss_scale > 1)
        has_diverged = ~(loss + norm).isfinite() & ~has_overflowed
        is_mostly_infeasible = 2 * infeasible_count > utterance_count

        for group, lr in zip(self._optimizer.param_groups, learning_rates, strict=False):
            group["lr"] = lr
        self._optimizer.grad_scale = self._loss_scale * (norm / self._config.clip_norm).clamp(min=1)
        self._optimizer.found_inf = (has_overflowed | has_diverged | is_mostly_infeasible).float()
        self._optimizer.step()
        if self.dtype == torch.float16:
            self._loss_scale *= torch.where(has_overflowed, 0.5, _FP16_GROWTH_FACTOR)
        return torch.stack([loss, has_diverged, is_mostly_infeasible])

    def _allocate_buffer(self) -> tuple[Tensor, Tensor]:
        """Return the step's summed loss and count of infeasible targets (2,), and the flat buffer that holds them.

        The gradients are views of the same buffer, so that one operation zeroes all, and one sums them over processes.
        """
        parameters = self._parameters if self._has_gradient_buffer else []
        sizes = [math.ceil(parameter.numel() / _ALIGNMENT) * _ALIGNMENT for parameter in parameters]
        buffer = torch.zeros(sum(sizes) + 2, device=self._context.device)
        *views, totals = buffer.split([*sizes, 2])
        for parameter, view in zip(parameters, views, strict=True):
            parameter.grad = view[: parameter.numel()].view_as(parameter)
        return totals, buffer

    def _allocate_optimizer_state(self) -> None:
        """Run a skipped step to allocate the state, so that the first real step needs as much memory as later ones."""
        if not self._has_gradient_buffer:
            for parameter in self._parameters:
                parameter.grad = torch.zeros_like(parameter)
        self._optimizer.found_inf = torch.ones_like(self._loss_scale)
        self._optimizer.grad_scale = self._optimizer.found_inf  # it has no effect on a skipped step
        self._optimizer.step()

    def _get_gradient_state(self) -> list[Tensor]:
        return [self._buffer[:-2], self._totals, *self._model.buffers()]

    def _get_update_state(self) -> list[Tensor]:
        moments = [tensor for state in self._optimizer.state.values() for tensor in state.values()]
        return [self._buffer, self._loss_scale, *self._parameters, *moments]
