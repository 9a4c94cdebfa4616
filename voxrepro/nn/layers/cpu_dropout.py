"""Faster dropout for pretrained Transformer layers on a CPU.

torch draws a mask with one call of its generator for each element, on one thread. That takes a tenth of a training step
of wav2vec 2.0 in fp32. Here NumPy's generator gives 16 random bits for each element, four elements at a time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from voxrepro.nn.layers.multi_head_attention import compute_attention_weights

_MIN_ELEMENT_COUNT = 2**16  # below it, torch's dropout takes under a millisecond
_UINT16_RANGE = 2**16


class CPUDropoutMode(TorchFunctionMode):
    """A context that replaces torch's dropout, also that of `scaled_dot_product_attention`, in transformers' code.

    The masks follow from torch's seed. An attention mask must leave each query a key.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _REPLACEMENTS.get(function, function)(*args, **kwargs or {})


def _apply_dropout(inputs: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    drop_threshold = round(p * _UINT16_RANGE)
    if inplace or not (training and 0 < drop_threshold < _UINT16_RANGE) or inputs.numel() < _MIN_ELEMENT_COUNT:
        return functional.dropout(inputs, p, training, inplace)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    random_values = generator.random_raw(math.ceil(inputs.numel() / 4)).view(np.uint16)[: inputs.numel()]
    mask = torch.from_numpy((random_values >= drop_threshold).view(np.uint8)).view(inputs.shape)
    return inputs * mask.to(inputs.dtype).mul_(_UINT16_RANGE / (_UINT16_RANGE - drop_threshold))


def _apply_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, **options: Any
) -> Tensor:
    """Return what `scaled_dot_product_attention` does, whose parameter names these are."""
    if not dropout_p or attn_mask is None or options.get("is_causal") or options.get("enable_gqa"):
        return functional.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, **options)
    return _apply_dropout(compute_attention_weights(query, key, attn_mask, options.get("scale")), dropout_p) @ value


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.dropout: _apply_dropout,
    functional.scaled_dot_product_attention: _apply_attention,
}
