"""Translations of the torch operators that torch.onnx lacks, computes inexactly, or makes slow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.overrides import TorchFunctionMode

LINEAR_TAG = "voxrepro.linear"  # in the metadata of a linear layer's MatMul; no other product is quantized
_DOUBLING_STEP_COUNT = 12  # covers 4096 frames; 30 s has at most 3001
_MIN_LOG_VALUE = -1e30  # replaces -inf in a difference, which would be NaN

op: Any = opset18


def _translate_linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    product = op.MatMul(inputs, op.Transpose(weight, perm=[1, 0]))
    product.producer().metadata_props[LINEAR_TAG] = "1"
    return product if bias is None else op.Add(product, bias)


def _translate_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Unlike the default, this neither scales the keys nor tests for NaN: every query has an unmasked key."""
    assert not any((dropout_p, is_causal, enable_gqa))
    scaled_query = op.Mul(query, _create_constant(scale or query.shape[-1] ** -0.5, query))
    scores = op.MatMul(scaled_query, op.Transpose(key, perm=[0, 1, 3, 2]))
    if attn_mask is not None:
        if attn_mask.dtype == ir.DataType.BOOL:
            attn_mask = op.Where(attn_mask, _create_constant(0, query), _create_constant(-math.inf, query))
        scores = op.Add(scores, attn_mask)
    return op.MatMul(op.Softmax(scores, axis=-1), value)


def _translate_logaddexp(first: Any, second: Any) -> Any:
    """The default is log(exp(first) + exp(second)), which underflows."""
    return _add_log_values(first, second, first)


def _translate_logcumsumexp(values: Any, dim: int) -> Any:
    """A parallel prefix sum (Hillis and Steele, 1986). The default subtracts one maximum, and so underflows."""
    sums = values
    for step in range(_DOUBLING_STEP_COUNT):
        padded = op.Pad(sums, [2**step, 0], _create_constant(-math.inf, values), [dim])
        sums = _add_log_values(sums, op.Slice(padded, [0], [-(2**step)], [dim]), values)
    return sums


def _translate_stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """TopK puts the lower index first among equal values."""
    return op.TopK(values, op.Gather(op.Shape(values), [dim]), axis=dim, largest=descending)


def _add_log_values(first: Any, second: Any, typed_value: Any) -> Any:
    larger = op.Max(first, second)
    difference = op.Sub(op.Min(first, second), op.Max(larger, _create_constant(_MIN_LOG_VALUE, typed_value)))
    return op.Add(larger, op.Log(op.Add(op.Exp(difference), _create_constant(1, typed_value))))


def _create_constant(number: float, typed_value: Any) -> Any:
    return op.Constant(value=ir.tensor(np.array(number, typed_value.dtype.numpy())))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.linear.default: _translate_linear,
    torch.ops.aten.scaled_dot_product_attention.default: _translate_attention,
    torch.ops.aten.logaddexp.default: _translate_logaddexp,
    torch.ops.aten.logcumsumexp.default: _translate_logcumsumexp,
    torch.ops.aten.sort.stable: _translate_stable_sort,
}


class FunctionRewriter(TorchFunctionMode):
    """A mode that replaces torch functions with equivalent ones before they are traced."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        # A scorer that moves its tables to the device must keep them, and not get traced copies.
        if func is Tensor.to and len(args) == 2 and isinstance(args[1], torch.device) and not kwargs:
            return args[0]
        return _REWRITES.get(func, func)(*args, **(kwargs or {}))


def _extract_windows(values: Tensor, dim: int, size: int, step: int) -> Tensor:
    """Return `values.unfold(dim, size, step)` by gathering blocks. The default gathers each element by itself."""
    assert dim in (-1, values.ndim - 1)
    block_size = math.gcd(size, step)
    block_count = values.shape[-1] // block_size
    blocks = values.narrow(-1, 0, block_count * block_size).reshape(-1, block_count, block_size)
    window_count = (values.shape[-1] - size) // step + 1
    indices = torch.arange(window_count)[:, None] * (step // block_size) + torch.arange(size // block_size)
    return blocks.index_select(1, indices.flatten()).reshape(*values.shape[:-1], window_count, size)


@dataclass(frozen=True)
class _Spectra:
    """What the frontends use of a complex tensor. ONNX has no complex operators."""

    real: Tensor
    imag: Tensor

    def __getitem__(self, index: Any) -> "_Spectra":
        return _Spectra(self.real[index], self.imag[index])

    def transpose(self, *dims: int) -> "_Spectra":
        return _Spectra(self.real.transpose(*dims), self.imag.transpose(*dims))


def _compute_rfft(frames: Tensor, fft_size: int) -> _Spectra:
    """Return the spectrum as a matrix product. ONNX Runtime's DFT is slow unless its size is a power of two."""
    phases = np.outer(np.arange(frames.shape[-1]), np.arange(fft_size // 2 + 1)) * (-2 * np.pi / fft_size)
    return _Spectra(*(frames @ torch.from_numpy(basis(phases).astype(np.float32)) for basis in (np.cos, np.sin)))


def _compute_stft(samples: Tensor, n_fft: int, hop_length: int, window: Tensor, **options: Any) -> _Spectra:
    assert (options["center"], options["pad_mode"], options["normalized"]) == (True, "reflect", False)
    padded = functional.pad(samples, (n_fft // 2, n_fft // 2), "reflect")
    return _compute_rfft(_extract_windows(padded, -1, n_fft, hop_length) * window, n_fft).transpose(1, 2)


def _gather_with_broadcast(values: Tensor, indices: Tensor, dim: int) -> Tensor:
    """Return `values.take_along_dim(indices, dim)`, whose own trace wraps the indices at the size of the example."""
    sizes = [torch.sym_max(*pair) for pair in zip(values.shape, indices.shape, strict=True)]
    sizes[dim] = -1
    return values.expand(sizes).gather(dim, indices.expand(sizes))


def _select_by_index(values: Tensor, index: Any) -> Tensor:
    """Return `values[index]`. A lookup, or a reordering of one utterance's beams, is then one node and not nine."""
    indices = index if isinstance(index, tuple) else (index,)
    if all(isinstance(tensor, Tensor) and tensor.dtype == torch.long for tensor in indices):
        if (
            len(indices) == 2
            and statically_known_true(values.shape[0] * indices[0].numel() == 1)
            and indices[0].ndim <= indices[1].ndim
        ):
            values = values[0]
            indices = indices[1:]
        if len(indices) == 1:
            shape = (*indices[0].shape, *values.shape[1:])
            return torch.onnx.ops.symbolic("Gather", [values, indices[0]], dtype=values.dtype, shape=shape)
    return values[index]


def _compute_conv1d(
    inputs: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int],
    padding: tuple[int],
    dilation: tuple[int],
    groups: int,
) -> Tensor:
    """Return a dense convolution as a linear layer on its windows, which can be quantized."""
    if groups > 1 or dilation != (1,):
        return functional.conv1d(inputs, weight, bias, stride, padding, dilation, groups)
    _, channel_count, kernel_size = weight.shape
    frames = functional.pad(inputs.mT, (0, 0, *padding * 2)).flatten(1)
    windows = _extract_windows(frames, -1, kernel_size * channel_count, stride[0] * channel_count)
    return functional.linear(windows, weight.mT.flatten(1), bias).mT


_REWRITES: dict[Any, Callable[..., Any]] = {
    Tensor.unfold: _extract_windows,
    torch.fft.rfft: _compute_rfft,
    Tensor.take_along_dim: _gather_with_broadcast,
    Tensor.__getitem__: _select_by_index,
    torch.conv1d: _compute_conv1d,
    torch.stft: _compute_stft,
}
