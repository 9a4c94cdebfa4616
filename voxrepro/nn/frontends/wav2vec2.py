"""wav2vec 2.0 and the models that share its layout: HuBERT, WavLM and UniSpeech."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.device import get_autocast_dtype, uses_static_shapes
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.frontends.network import FrontendBlock, FrontendNetwork
from voxrepro.nn.layers.fft_convolution import apply_fft_convolution
from voxrepro.nn.layers.normalization import apply_layer_norm, normalize_utterances


class Wav2Vec2Network(FrontendNetwork):
    """A convolutional feature encoder and Transformer layers, at 50 frames per second. Padding affects no output."""

    def __init__(self, model: Any, should_normalize: bool) -> None:
        super().__init__()
        self.model = model
        self.feature_dim = model.config.hidden_size
        self._should_normalize = should_normalize
        self._has_final_norm = model.config.do_stable_layer_norm  # otherwise, the norm precedes the first layer
        strides = model.config.conv_stride
        self._receptive_field = 1 + sum(
            (kernel_size - 1) * math.prod(strides[:index]) for index, kernel_size in enumerate(model.config.conv_kernel)
        )

    def list_blocks(self) -> list[FrontendBlock]:
        encoder = self.model.encoder
        layer_modules = [[layer] for layer in encoder.layers]
        layer_modules[0] += [self.model.feature_projection, encoder.pos_conv_embed, encoder.dropout]
        layer_modules[-1 if self._has_final_norm else 0].append(encoder.layer_norm)
        layer_blocks = [
            FrontendBlock(partial(self._run_layer, index), modules) for index, modules in enumerate(layer_modules)
        ]
        return [FrontendBlock(self._run_feature_encoder, [self.model.feature_extractor]), *layer_blocks]

    def _run_feature_encoder(self, waveforms: Padded) -> Padded:
        dtype = get_autocast_dtype(waveforms.data.device)
        kernels = [layer.conv.weight.mT.flatten(1).to(dtype) for layer in self.model.feature_extractor.conv_layers]
        if uses_static_shapes(waveforms.data.device):
            return self._run_convolutions(waveforms, kernels)
        # One utterance at a time skips the padding, and stays in the CPU's cache.
        outputs = [
            self._run_convolutions(pad_sequences([waveform]), kernels).data[0]
            for waveform in waveforms.unpad_sequences()
        ]
        return pad_sequences(outputs)

    def _run_convolutions(self, waveforms: Padded, kernels: list[Tensor]) -> Padded:
        samples = functional.pad(waveforms.data, (0, max(self._receptive_field - waveforms.data.shape[1], 0)))
        frames = Padded(samples[..., None], waveforms.lengths.clamp(min=self._receptive_field))
        if self._should_normalize:
            frames = normalize_utterances(frames, eps=1e-7)
        for layer, kernel in zip(self.model.feature_extractor.conv_layers, kernels, strict=True):
            # Unlike a convolution, a matrix product with the sliding windows has no setup cost for a new length.
            kernel_size = layer.conv.kernel_size[0]
            stride = layer.conv.stride[0]
            channel_count = frames.data.shape[2]
            windows = frames.data.flatten(1).unfold(1, kernel_size * channel_count, stride * channel_count).contiguous()
            lengths = (frames.lengths - kernel_size) // stride + 1
            norm = getattr(layer, "layer_norm", None)
            if isinstance(norm, nn.GroupNorm):
                hidden = _apply_convolution_and_group_norm(Padded(windows, lengths), kernel, norm)
            else:
                hidden = functional.linear(windows, kernel, layer.conv.bias)
                hidden = apply_layer_norm(norm, hidden) if norm else hidden
            frames = Padded(layer.activation(hidden), lengths)
        return frames

    def _run_layer(self, index: int, frames: Padded) -> Padded:
        encoder = self.model.encoder
        mask = frames.compute_mask()
        hidden = self._compute_embeddings(frames.data, mask) if index == 0 else frames.data
        if self.model.config.model_type == "wavlm":  # all its layers share the first one's relative position bias
            batch_size, frame_count = mask.shape
            with mask.device:  # or the positions are computed on the host
                bias = encoder.layers[0].attention.compute_bias(frame_count, frame_count).repeat(batch_size, 1, 1)
            hidden = encoder.layers[index](hidden, mask, bias)[0]
        else:
            hidden = encoder.layers[index](hidden, mask[:, None, None])
        if self._has_final_norm and index == len(encoder.layers) - 1:
            hidden = encoder.layer_norm(hidden)
        return Padded(hidden, frames.lengths)

    def _compute_embeddings(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Return the first layer's input: the projected features plus the convolutional positional embedding."""
        encoder = self.model.encoder
        projected = self.model.feature_projection(frames)
        hidden = projected[0] if isinstance(projected, tuple) else projected  # HuBERT returns a bare tensor
        hidden = hidden.masked_fill(~mask[..., None], 0)
        hidden = hidden + self._compute_positional_embeddings(hidden)
        embeddings: Tensor = encoder.dropout(hidden if self._has_final_norm else encoder.layer_norm(hidden))
        return embeddings

    def _compute_positional_embeddings(self, frames: Tensor) -> Tensor:
        module = self.model.encoder.pos_conv_embed
        uses_fft = uses_static_shapes(frames.device) and not torch.compiler.is_exporting()
        if uses_fft and getattr(module, "batch_norm", None) is None:
            embeddings: Tensor = module.activation(apply_fft_convolution(module.conv, frames)).to(frames.dtype)
        else:
            embeddings = module(frames)
        return embeddings


def _apply_convolution_and_group_norm(windows: Padded, kernel: Tensor, norm: nn.GroupNorm) -> Tensor:
    """Map windows (batch, frames, size) to (batch, frames, channels), each channel normalized over its utterance.

    The convolution is linear, so its variance follows from the covariance of the windows, which are 50 times smaller.
    """
    mask = windows.compute_mask()[..., None]
    counts = windows.lengths[:, None, None]
    values = windows.data.double() * mask
    centered = (values - values.sum(dim=1, keepdim=True) / counts) * mask
    filters = kernel.T.double()
    covariances = centered.mT @ centered / counts
    variances = (covariances @ filters * filters).sum(dim=1, keepdim=True)
    scaled_filters = filters * norm.weight * (variances + norm.eps).rsqrt()
    return torch.baddbmm(norm.bias.to(kernel.dtype), centered.to(kernel.dtype), scaled_filters.to(kernel.dtype))
