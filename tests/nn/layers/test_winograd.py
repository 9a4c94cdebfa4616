import pytest
import torch
from torch.nn import functional

from tests.nn.comparison import compute_max_relative_error, compute_outputs_and_gradients
from voxrepro.nn.layers.winograd import WinogradConvolution
from voxrepro.nn.layers.winograd_fp32 import FP32WinogradConvolution


def test_bf16_winograd_convolution_is_within_one_percent_of_fp32_conv2d():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 128, 3)
    image = functional.leaky_relu(torch.randn(10, 8, 128)).requires_grad_()
    with torch.autocast("cpu"):
        output = WinogradConvolution(layer.weight, layer.bias)(image).float()
    actual = compute_outputs_and_gradients([output], image, layer)
    expected = compute_outputs_and_gradients([layer(image.permute(2, 0, 1)).permute(1, 2, 0)], image, layer)
    assert compute_max_relative_error(actual, expected) < 0.01


@pytest.mark.parametrize("convolution_class", [WinogradConvolution, FP32WinogradConvolution])
@pytest.mark.parametrize(("height", "width"), [(2, 2), (8, 12), (6, 4)])
def test_fp32_winograd_convolution_matches_conv2d(convolution_class, height, width):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 16, 3)
    image = functional.leaky_relu(torch.randn(2 + height, 2 + width, 128)).requires_grad_()
    actual = compute_outputs_and_gradients([convolution_class(layer.weight, layer.bias)(image)], image, layer)
    expected = compute_outputs_and_gradients([layer(image.permute(2, 0, 1)).permute(1, 2, 0)], image, layer)
    assert compute_max_relative_error(actual, expected) < 1e-5
