"""The product that a recurrence computes at each step: a few rows of states, or of gradients, times its weight."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

_BLOCK_COLUMN_COUNT = 128
_BLOCKED_BATCH_SIZES = range(4, 65)
_MIN_BLOCKED_STEP_COUNT = 32  # fewer steps do not amortize the copy of the weight


def add_product(accumulator: Tensor, inputs: Tensor, weight: Tensor) -> None:
    """Add `inputs @ weight`, computed in the dtype of `weight`, to `accumulator` in place."""
    if weight.dtype == accumulator.dtype:
        accumulator.addmm_(inputs, weight)
    else:
        accumulator += inputs.to(weight.dtype) @ weight


def prepare_cpu_product(weight: Tensor, step_count: int, batch_size: int) -> Callable[[Tensor, Tensor], None]:
    """Return `add_product` for a wide `weight`, which is used `step_count` times.

    With few rows, an fp32 product spends half its time rearranging `weight`. Contiguous blocks of columns avoid that.
    """
    is_faster = batch_size in _BLOCKED_BATCH_SIZES and step_count >= _MIN_BLOCKED_STEP_COUNT
    if not is_faster or weight.dtype != torch.float32 or weight.shape[1] % _BLOCK_COLUMN_COUNT:
        return partial(add_product, weight=weight)
    blocks = torch.stack(weight.split(_BLOCK_COLUMN_COUNT, dim=1))

    def add_blocked_product(accumulator: Tensor, inputs: Tensor) -> None:
        products = torch.bmm(inputs.expand(len(blocks), -1, -1), blocks)
        accumulator.view(batch_size, len(blocks), -1).add_(products.transpose(0, 1))

    return add_blocked_product
