"""Winograd's F(2x2, 3x3) convolution: 16 products per 2x2 outputs, instead of 36 (Lavin and Gray, 2016).

It is for wide layers on a CPU, where those products dominate the time. cuDNN selects such an algorithm by itself.
This form is accurate in 16 bits. In fp32, the larger tiles of winograd_fp32.py are faster.
"""

from typing import Any

import torch
from torch import Tensor

_FILTER_TRANSFORM = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]]  # G in the paper


class WinogradConvolution:
    """A convolution whose filters are transformed once, for any number of inputs."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        with torch.autocast("cpu", enabled=False):
            transform = torch.kron(weight.new_tensor(_FILTER_TRANSFORM), weight.new_tensor(_FILTER_TRANSFORM))
            self._filters = (transform @ weight.permute(3, 2, 1, 0).reshape(9, -1)).view(16, -1, len(weight))
        self._cast_filters = self._filters.detach().to(dtype)
        self._bias = bias

    def __call__(self, image: Tensor) -> Tensor:
        """Map (2 + height, 2 + width, channels) to (height, width, channels). The height and width must be even."""
        image = image.to(self._cast_filters.dtype)
        output: Tensor = _WinogradFunction.apply(image, self._filters, self._bias, self._cast_filters)
        return output


class _WinogradFunction(torch.autograd.Function):
    """The products use `cast_filters`, and `filters` receives the gradient, so that it accumulates in fp32."""

    @staticmethod
    def forward(context: Any, image: Tensor, filters: Tensor, bias: Tensor, cast_filters: Tensor) -> Tensor:
        context.save_for_backward(image, cast_filters)
        tiles = _transform_input(_transform_input(image, 0), 2)
        products = torch.bmm(tiles.view(16, -1, image.shape[2]), cast_filters).view(*tiles.shape[:4], -1)
        products[1, 1] += bias.to(products.dtype)  # this product has coefficient 1 in each of the four outputs
        return _transform_output(_transform_output(products, 2), 0)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        image, cast_filters = context.saved_tensors
        product_gradients = _transform_output_gradient(_transform_output_gradient(output_gradient, 0), 2)
        flat_gradients = product_gradients.view(16, -1, output_gradient.shape[2])
        tiles = _transform_input(_transform_input(image, 0), 2)
        filter_gradient = torch.bmm(tiles.view(16, -1, image.shape[2]).mT, flat_gradients)
        del tiles  # frees its memory before the next product
        tile_gradients = torch.bmm(flat_gradients, cast_filters.mT).view(*product_gradients.shape[:4], -1)
        image_gradient = _transform_input_gradient(_transform_input_gradient(tile_gradients, 2), 0)
        bias_gradient = flat_gradients[5].sum(dim=0)  # of products[1, 1]
        return image_gradient, filter_gradient, bias_gradient, None


def _split_even_and_odd(values: Tensor, dim: int) -> tuple[Tensor, ...]:
    """Return views of the even and the odd indices along `dim`."""
    return torch.unflatten(values, dim, (-1, 2)).unbind(dim + 1)


def _get_tile_elements(values: Tensor, dim: int) -> list[Tensor]:
    """Return views of elements 0 to 3 of each tile along `dim`. Tiles have size 4 and stride 2."""
    return [
        half.narrow(dim, offset, half.shape[dim] - 1) for offset in (0, 1) for half in _split_even_and_odd(values, dim)
    ]


def _allocate_doubled(template: Tensor, dim: int, extra_size: int = 0) -> Tensor:
    """Return an uninitialized tensor like `template`, whose size along `dim` is doubled and grown by `extra_size`."""
    return template.new_empty(*template.shape[:dim], 2 * template.shape[dim] + extra_size, *template.shape[dim + 1 :])


def _transform_input(values: Tensor, dim: int) -> Tensor:
    """Return the paper's B^T d for each tile d along `dim`, with its four components in a new first dimension."""
    d0, d1, d2, d3 = _get_tile_elements(values, dim)
    components = d0.new_empty(4, *d0.shape)
    torch.sub(d0, d2, out=components[0])
    torch.add(d1, d2, out=components[1])
    torch.sub(d2, d1, out=components[2])
    torch.sub(d1, d3, out=components[3])
    return components


def _transform_input_gradient(components: Tensor, dim: int) -> Tensor:
    """Return the transpose of `_transform_input`, applied to `components`, which it overwrites."""
    gradient = _allocate_doubled(components[0], dim, extra_size=2)
    gradient.narrow(dim, 0, 2).zero_()
    d0, d1, d2, d3 = _get_tile_elements(gradient, dim)
    torch.add(components[1], components[2], out=d2).sub_(components[0])
    torch.neg(components[3], out=d3)
    d0 += components[0]
    d1 += components[1].sub_(components[2]).add_(components[3])
    return gradient


def _transform_output(components: Tensor, dim: int) -> Tensor:
    """Return the paper's A^T m, two outputs along `dim` for the four components m in the first dimension."""
    output = _allocate_doubled(components[0], dim)
    even, odd = _split_even_and_odd(output, dim)
    torch.add(components[0], components[1], out=even).add_(components[2])
    torch.sub(components[1], components[2], out=odd).sub_(components[3])
    return output


def _transform_output_gradient(gradient: Tensor, dim: int) -> Tensor:
    """Return the transpose of `_transform_output`, applied to `gradient`."""
    even, odd = _split_even_and_odd(gradient, dim)
    components = even.new_empty(4, *even.shape)
    components[0] = even
    torch.add(even, odd, out=components[1])
    torch.sub(even, odd, out=components[2])
    torch.neg(odd, out=components[3])
    return components
