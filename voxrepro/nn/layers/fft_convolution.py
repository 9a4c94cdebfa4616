"""A grouped convolution with a long kernel, as a product of spectra."""

import torch
from torch import Tensor, nn


def apply_fft_convolution(convolution: nn.Conv1d, frames: Tensor) -> Tensor:
    """Map (batch, time, channels) to the first `time` output frames of `convolution`, in fp32.

    `convolution` has a bias, a stride of 1, and half its kernel size as padding. For wav2vec 2.0's positional
    convolution, with a kernel of 128 and 16 groups, cuDNN can fall back to an algorithm without tensor cores.
    """
    frame_count = frames.shape[1]
    kernel_size = convolution.kernel_size[0]
    # A power of two that holds the whole linear convolution. Few sizes occur, and so cuFFT needs few plans.
    fft_size = 1 << (frame_count + kernel_size - 2).bit_length()
    with torch.autocast(frames.device.type, enabled=False):
        frame_spectra = torch.fft.rfft(frames.float(), fft_size, dim=1).unflatten(2, (convolution.groups, -1))
        kernels = convolution.weight.float().flip(2)  # torch's convolution is a cross-correlation
        kernel_spectra = torch.fft.rfft(kernels, fft_size).unflatten(0, (convolution.groups, -1))
        spectra = torch.einsum("bfgi,goif->bfgo", frame_spectra, kernel_spectra).flatten(2)
        outputs: Tensor = torch.fft.irfft(spectra, fft_size, dim=1)
    assert convolution.bias is not None
    return outputs.narrow(1, kernel_size - 1 - kernel_size // 2, frame_count) + convolution.bias
