"""Log mel filterbank energies, at 100 frames per second."""

import math
from collections.abc import Iterable
from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from voxrepro.config.base import Config
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.frontends.network import FrontendNetwork

# In samples at 16 kHz
_WINDOW_LENGTH = 400
_HOP_LENGTH = 160
_DYNAMIC_RANGE_DB = 80
_TELEPHONE_CUTOFF = 4200 / (SAMPLE_RATE / 2)  # as a fraction of the Nyquist frequency
_NARROWBAND_THRESHOLD = 3e-6  # the fraction of the power above the cutoff: -55 dB; wideband speech has -15 to -40


class FbankConfig(Config):
    """The settings of `frontend` with `kind: fbank`."""

    kind: Literal["fbank"] = "fbank"
    mels: int = Field(default=40, ge=1, le=128)
    rate: Literal[8000, 16000] | None = None  # the mel filters end at its Nyquist frequency

    def fit_sample_rate(self, waveforms: Iterable[Tensor]) -> Self:
        """Return the config with `rate` set. If it is None, it becomes 8000 where most `waveforms` are narrowband.

        That excludes the bands that were empty in training, whose content in wideband audio would be a mismatch.
        """
        if self.rate:
            return self
        fractions = [_compute_high_band_fraction(waveform) for waveform in waveforms]
        narrowband_count = sum(fraction < _NARROWBAND_THRESHOLD for fraction in fractions)
        return self.model_copy(update={"rate": 8000 if 2 * narrowband_count > len(fractions) else SAMPLE_RATE})

    def build_module(self) -> "Fbank":
        with torch.device("cpu"):  # on the meta device, computing the filters would import torch's compiler
            return Fbank(self.mels, self.rate or SAMPLE_RATE)


class Fbank(FrontendNetwork):
    """The equivalent of SpeechBrain's `Fbank`.

    Its input is at 16 kHz for any `sample_rate`, and its spectrum is that of a 400-point FFT at `sample_rate`.
    """

    window: Tensor
    filters: Tensor

    def __init__(self, mel_count: int, sample_rate: int) -> None:
        super().__init__()
        self.feature_dim = mel_count
        self._fft_size = _WINDOW_LENGTH * SAMPLE_RATE // sample_rate
        nyquist_frequency = sample_rate / 2
        max_mel = 2595 * math.log10(1 + nyquist_frequency / 700)
        edges = 700 * (10 ** (torch.linspace(0, max_mel, mel_count + 2) / 2595) - 1)
        frequencies = torch.linspace(0, nyquist_frequency, _WINDOW_LENGTH // 2 + 1)
        # Each triangular filter is symmetric about its center, as are those that SpeechBrain's models were trained on.
        distances = (frequencies[:, None] - edges[1:-1]).abs() / edges.diff()[:-1]
        self.register_buffer("filters", (1 - distances).clamp(min=0))
        self.register_buffer("window", torch.hamming_window(_WINDOW_LENGTH) * sample_rate / SAMPLE_RATE)

    def forward(self, waveforms: Padded) -> Padded:
        """Map (batch, samples) to decibels (batch, frames, mels), floored relative to each utterance's peak."""
        with torch.autocast(waveforms.data.device.type, enabled=False):
            samples = functional.pad(waveforms.data, (_WINDOW_LENGTH // 2, _WINDOW_LENGTH // 2))
            windows = samples.unfold(1, _WINDOW_LENGTH, _HOP_LENGTH)
            spectra = torch.fft.rfft(windows * self.window, self._fft_size)[..., : len(self.filters)]
            power = spectra.real.square() + spectra.imag.square()
            decibels = 10 * (power @ self.filters).clamp(min=1e-10).log10()
        lengths = 1 + waveforms.lengths // _HOP_LENGTH
        is_padding = ~Padded(decibels, lengths).compute_mask()[..., None]
        peaks = decibels.masked_fill(is_padding, -torch.inf).amax(dim=(1, 2), keepdim=True)
        return Padded(torch.maximum(decibels, peaks - _DYNAMIC_RANGE_DB), lengths)


def _compute_high_band_fraction(waveform: Tensor) -> float:
    """Return the fraction of the power that is above the telephone band."""
    power = torch.fft.rfft(waveform * torch.hann_window(len(waveform))).abs().square()
    return float(power[int(len(power) * _TELEPHONE_CUTOFF) :].sum() / power.sum())
