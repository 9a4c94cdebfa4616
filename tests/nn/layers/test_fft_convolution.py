import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.nn.comparison import compute_outputs_and_gradients
from voxrepro.nn.layers.fft_convolution import apply_fft_convolution


@given(frame_count=st.integers(1, 140), kernel_size=st.sampled_from([1, 2, 19, 128]))
def test_fft_convolution_matches_torch(frame_count, kernel_size):
    torch.manual_seed(0)
    convolution = torch.nn.Conv1d(6, 6, kernel_size, padding=kernel_size // 2, groups=2)
    frames = torch.randn(2, frame_count, 6, requires_grad=True)
    actual = compute_outputs_and_gradients([apply_fft_convolution(convolution, frames)], frames, convolution)
    expected = compute_outputs_and_gradients([convolution(frames.mT).mT[:, :frame_count]], frames, convolution)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
