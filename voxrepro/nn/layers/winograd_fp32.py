"""Winograd's F(4x4, 3x3) convolution: 36 products per 4x4 outputs, instead of 144 (Lavin and Gray, 2016).

It amplifies rounding errors too much for 16 bits, which use the F(2x2, 3x3) of winograd.py. Each of its transforms is
one matrix product with the Kronecker square of the paper's matrix.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_STRIDE = 4  # the size of an output tile
_SIZE = 6  # of an input tile
_INPUT_TRANSFORM = [  # B^T in the paper
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER_TRANSFORM = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # 24 G
_OUTPUT_TRANSFORM = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]  # A^T


class FP32WinogradConvolution:
    """A convolution whose filters are transformed once, for any number of inputs."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        filter_transform, self._input_transform, self._output_transform = (
            torch.kron(weight.new_tensor(matrix), weight.new_tensor(matrix))
            for matrix in (_FILTER_TRANSFORM, _INPUT_TRANSFORM, _OUTPUT_TRANSFORM)
        )
        filters = (filter_transform / 24**2) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
        self._filters = filters.view(_SIZE**2, -1, len(weight))
        self._bias = bias

    def __call__(self, image: Tensor) -> Tensor:
        """Map (2 + height, 2 + width, channels) to (height, width, channels)."""
        height = image.shape[0] - 2
        width = image.shape[1] - 2
        if height % _STRIDE or width % _STRIDE:
            image = functional.pad(image, (0, 0, 0, -width % _STRIDE, 0, -height % _STRIDE))
        output: Tensor = _WinogradFunction.apply(
            image, self._filters, self._bias, self._input_transform, self._output_transform
        )
        return output[:height, :width]


class _WinogradFunction(torch.autograd.Function):
    """The backward pass transforms the input again, since the transformed one is 2.25 times as large."""

    @staticmethod
    def forward(
        context: Any, image: Tensor, filters: Tensor, bias: Tensor, input_transform: Tensor, output_transform: Tensor
    ) -> Tensor:
        context.save_for_backward(image, filters, input_transform, output_transform)
        products = torch.bmm(_transform_tiles(image, _SIZE, input_transform), filters)
        tiles = output_transform @ products.flatten(1)
        output = image.new_empty(image.shape[0] - 2, image.shape[1] - 2, len(bias))
        output_tiles = _get_tiles(output, _STRIDE)
        torch.add(tiles.view(output_tiles.shape), bias, out=output_tiles)
        return output

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        image, filters, input_transform, output_transform = context.saved_tensors
        product_gradients = _transform_tiles(output_gradient, _STRIDE, output_transform.T)
        filter_gradient = torch.bmm(_transform_tiles(image, _SIZE, input_transform).mT, product_gradients)
        image_gradient = torch.zeros_like(image)
        tiles = _get_tiles(image_gradient, _SIZE)
        tile_gradients = (input_transform.T @ torch.bmm(product_gradients, filters.mT).flatten(1)).view(tiles.shape)
        # Adjacent tiles overlap, but no two of the same quadrant do.
        for rows, columns in product([slice(_STRIDE), slice(_STRIDE, None)], repeat=2):
            tiles[rows, columns].add_(tile_gradients[rows, columns])
        return image_gradient, filter_gradient, output_gradient.sum(dim=(0, 1)), None, None


def _get_tiles(image: Tensor, size: int) -> Tensor:
    """Return a view (size, size, tile rows, tile columns, channels) of `image` (height, width, channels)."""
    return image.unfold(0, size, _STRIDE).unfold(1, size, _STRIDE).permute(3, 4, 0, 1, 2)


def _transform_tiles(image: Tensor, size: int, transform: Tensor) -> Tensor:
    """Return (36, tiles, channels): the product of `transform` (36, size * size) with each flattened tile."""
    return (transform @ _get_tiles(image, size).reshape(size**2, -1)).view(_SIZE**2, -1, image.shape[2])
