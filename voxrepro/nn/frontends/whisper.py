"""Whisper's encoder, run on each utterance's frames without padding it to 30 seconds."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.frontends.network import FrontendBlock, FrontendNetwork
from voxrepro.nn.layers.whisper_encoder import WhisperEncoder

# In samples
_WINDOW_LENGTH = 400
_HOP_LENGTH = 160
_STRIDE = 2  # mel frames per encoder frame
SAMPLES_PER_FRAME = _HOP_LENGTH * _STRIDE


class WhisperNetwork(FrontendNetwork):
    """Whisper's log mel spectrogram, convolutions and encoder layers, at 50 frames per second."""

    window: Tensor
    mel_filters: Tensor

    def __init__(self, encoder: Any, mel_filters: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.feature_dim = encoder.conv2.out_channels
        self.register_buffer("mel_filters", mel_filters)
        self.register_buffer("window", torch.hann_window(_WINDOW_LENGTH, device="cpu"))  # the meta device is slow

    def list_blocks(self) -> list[FrontendBlock]:
        layer_modules = [[layer] for layer in self.encoder.layers]
        layer_modules[-1].append(self.encoder.layer_norm)
        layer_blocks = [
            FrontendBlock(partial(self._run_layer, index), modules) for index, modules in enumerate(layer_modules)
        ]
        return [FrontendBlock(self._run_convolutions, [self.encoder.conv1, self.encoder.conv2]), *layer_blocks]

    def _run_convolutions(self, waveforms: Padded) -> Padded:
        hidden, lengths = self._compute_convolutions(waveforms)
        return Padded((hidden + self.encoder.embed_positions.weight[: hidden.shape[1]]).contiguous(), lengths)

    def _compute_convolutions(self, waveforms: Padded) -> Padded:
        log_mels = self._compute_log_mels(waveforms)
        hidden = functional.gelu(self.encoder.conv1(log_mels.data.transpose(1, 2)))
        return Padded(functional.gelu(self.encoder.conv2(hidden)).transpose(1, 2), log_mels.lengths // _STRIDE)

    def _run_layer(self, index: int, frames: Padded) -> Padded:
        hidden = self.encoder.layers[index](frames.data, frames.compute_mask()[:, None, None])
        is_last = index == len(self.encoder.layers) - 1
        return Padded(self.encoder.layer_norm(hidden) if is_last else hidden, frames.lengths)

    def _compute_log_mels(self, waveforms: Padded) -> Padded:
        """Return Whisper's input (batch, frames, mels), floored relative to each utterance's peak and zero-padded."""
        lengths = _STRIDE * ((waveforms.lengths + SAMPLES_PER_FRAME - 1) // SAMPLES_PER_FRAME).clamp(min=1)
        frame_count = _STRIDE * max((waveforms.data.shape[1] + SAMPLES_PER_FRAME - 1) // SAMPLES_PER_FRAME, 1)
        with torch.autocast(waveforms.data.device.type, enabled=False):
            # The zeros keep the STFT's reflection padding at the end out of the first frame_count frames.
            samples = functional.pad(waveforms.data, (0, SAMPLES_PER_FRAME + _WINDOW_LENGTH))
            spectra = torch.stft(samples, _WINDOW_LENGTH, _HOP_LENGTH, window=self.window, return_complex=True)
            spectra = spectra.transpose(1, 2)[:, :frame_count]
            power = spectra.real.square() + spectra.imag.square()
            log_mels = (power @ self.mel_filters).clamp(min=1e-10).log10()
        is_padding = ~Padded(log_mels, lengths).compute_mask()[..., None]
        peaks = log_mels.masked_fill(is_padding, -torch.inf).amax(dim=(1, 2), keepdim=True)
        return Padded(((torch.maximum(log_mels, peaks - 8) + 4) / 4).masked_fill(is_padding, 0), lengths)


def build_random_network(architecture: dict[str, Any]) -> WhisperNetwork:
    """Return a network to load stored weights and mel filters into, without importing transformers."""
    mel_filters = torch.rand(_WINDOW_LENGTH // 2 + 1, architecture["num_mel_bins"])
    return WhisperNetwork(WhisperEncoder(architecture), mel_filters)
