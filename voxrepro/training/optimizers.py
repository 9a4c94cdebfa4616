"""Optimizers that unscale the gradients and skip a step on the device, so that no step synchronizes with the host.

Like torch's fused optimizers under GradScaler, each reads two tensor attributes that are set before a step: it divides
the gradients by `grad_scale`, and changes nothing if `found_inf` is 1.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.optim import Optimizer

from voxrepro.config.base import Config, Probability

ParameterGroups = list[dict[str, Any]]

_CPU_CHUNK_SIZE = 2**16  # elements; one chunk of every tensor of an update then fits in the CPU cache


class AdamWConfig(Config):
    """The settings of torch's fused AdamW."""

    kind: Literal["adamw"] = "adamw"

    def validate_lr(self, lr: float) -> None:
        if lr >= 1:
            raise ValueError(f"lr is {lr:g}, but AdamW needs an lr far below 1, such as 0.0003")

    def build_optimizer(self, groups: ParameterGroups, weight_decay: float) -> Optimizer:
        is_cuda = any(parameter.is_cuda for group in groups for parameter in group["params"])
        return torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True, capturable=is_cuda)


class AdadeltaConfig(Config):
    """The settings of Adadelta."""

    kind: Literal["adadelta"]
    rho: Probability = 0.95
    eps: PositiveFloat = 1e-8

    def validate_lr(self, lr: float) -> None:
        if lr < 0.01:
            raise ValueError(
                f"lr is {lr:g}, which suits Adam, but Adadelta needs an lr of about 1 to learn. "
                "The lr in params.yaml overrides that of every recipe; -S lr=null removes the override"
            )

    def build_optimizer(self, groups: ParameterGroups, weight_decay: float) -> Optimizer:
        return Adadelta(groups, {"lr": 1.0, "rho": self.rho, "eps": self.eps, "weight_decay": weight_decay})


OptimizerConfig = Annotated[AdamWConfig | AdadeltaConfig, Field(discriminator="kind")]


class Adadelta(Optimizer):
    """Adadelta with the interface of a fused optimizer.

    torch's has no fused form: it cannot skip a step on the device, and makes a dozen passes over memory.
    """

    grad_scale: Tensor
    found_inf: Tensor

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        step_mask = 1 - self.found_inf  # 0 makes every update below a no-op
        inverse_scale = (step_mask / self.grad_scale).nan_to_num(0, 0)
        for group in self.param_groups:
            average_weight = step_mask * (1 - group["rho"])
            lr = step_mask * group["lr"]
            eps = group["eps"]
            for parameter, gradient, square_average, delta_average in self._iterate_chunks(group["params"]):
                gradient = gradient.nan_to_num(0, 0, 0).mul_(inverse_scale)
                if group["weight_decay"]:
                    gradient.addcmul_(parameter, step_mask, value=group["weight_decay"])
                square_average.lerp_(gradient.square(), average_weight)
                delta = (delta_average + eps).div_(square_average + eps).sqrt_().mul_(gradient)
                parameter.addcmul_(delta, lr, value=-1)
                delta_average.lerp_(delta.square_(), average_weight)

    def _iterate_chunks(self, parameters: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        """Yield flat views of a parameter, its gradient, and the running averages of squared gradients and updates."""
        for parameter in parameters:
            if parameter.grad is None:
                continue
            state = self.state[parameter]
            if not state:
                state["square_avg"] = torch.zeros_like(parameter)
                state["acc_delta"] = torch.zeros_like(parameter)
            tensors = [parameter, parameter.grad.contiguous(), state["square_avg"], state["acc_delta"]]
            chunk_size = _CPU_CHUNK_SIZE if parameter.is_cpu else parameter.numel()
            yield from zip(*(tensor.view(-1).split(chunk_size) for tensor in tensors), strict=True)
