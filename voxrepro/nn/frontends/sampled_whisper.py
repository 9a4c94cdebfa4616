"""Whisper's encoder for fine-tuning: it trains on a sample of the padding, and is evaluated on all 30 seconds.

Cutting the padding off changes what Whisper computes, so that a model tuned that way must first relearn its task, and
then differs from what transformers runs. Here an utterance keeps a stratified importance sample of its padding, in
which attention sinks are the most frequent. Attention weights each sampled frame by the inverse of its expected count,
which estimates the attention over all 1500. In training, a frame's last feature is the logarithm of that weight.
"""

from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.frontends.network import FrontendBlock
from voxrepro.nn.frontends.padded_whisper import PaddedWhisperNetwork
from voxrepro.nn.frontends.whisper import SAMPLES_PER_FRAME, WhisperNetwork
from voxrepro.nn.layers.multi_head_attention import split_attention_bias

_MARGIN_FRAME_COUNT = 10  # of the padding after an utterance, which is not sampled
_SINK_PROBABILITY = 0.75  # of all sinks together; they are a tenth of whisper-base's positions


class SampledWhisperNetwork(PaddedWhisperNetwork):
    """The encoder with a block for each layer, so that the lower ones can be frozen. Their output cannot be cached."""

    padding_probabilities: Tensor  # (1500,), of sampling each position

    def __init__(self, encoder: Any, mel_filters: Tensor, padding_stride: int, sample_count: int) -> None:
        super().__init__(encoder, mel_filters, padding_stride)
        self._sample_count = sample_count
        self.register_buffer("padding_probabilities", torch.full((self._frame_count,), 1 / self._frame_count))

    @torch.no_grad()
    def fit_padding_probabilities(self) -> None:
        """Assign `_SINK_PROBABILITY` to the sinks of the pretrained weights, and the rest to the other positions."""
        is_sink = self._reference.is_sink
        weights = torch.where(is_sink, _SINK_PROBABILITY / is_sink.sum(), (1 - _SINK_PROBABILITY) / (~is_sink).sum())
        self.padding_probabilities = weights / weights.sum()

    def train(self, mode: bool = True) -> Self:
        vars(self).pop("_reference", None)  # it is of the weights before the latest steps
        return super().train(mode)

    def list_blocks(self) -> list[FrontendBlock]:
        blocks = WhisperNetwork.list_blocks(self)
        return [block._replace(run=partial(self._run_block, index, block)) for index, block in enumerate(blocks)]

    def _run_block(self, index: int, block: FrontendBlock, inputs: Padded) -> Padded:
        if self.training:
            return block.run(inputs)
        return inputs if index else self.forward(inputs)

    def _run_convolutions(self, waveforms: Padded) -> Padded:
        """Return the sample, followed by the utterance with its margin."""
        samples = functional.pad(waveforms.data, (0, (_MARGIN_FRAME_COUNT + 3) * SAMPLES_PER_FRAME))
        frames = self._compute_convolutions(Padded(samples, torch.full_like(waveforms.lengths, samples.shape[1]))).data
        lengths = (waveforms.lengths // SAMPLES_PER_FRAME + _MARGIN_FRAME_COUNT).clamp(max=self._frame_count)
        positions, weights = self._sample_padding(lengths[:, None])
        # The convolutions give one vector for all padding but the last frame.
        padding = frames[:, -1:].where(positions[..., None] == self._frame_count - 1, frames[:, -2:-1])
        frames = frames[:, :-2][:, : self._frame_count]
        embeddings = self.encoder.embed_positions.weight
        hidden = torch.cat([padding + embeddings[positions], frames + embeddings[: frames.shape[1]]], dim=1)
        log_weights = functional.pad(weights.log(), (0, frames.shape[1]))
        return Padded(torch.cat([hidden, log_weights[..., None]], dim=2), self._sample_count + lengths)

    def _sample_padding(self, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return positions (samples,) and their weights (batch, samples), which are 0 before `lengths` (batch, 1)."""
        strata = torch.arange(self._sample_count, device=lengths.device)
        quantiles = (strata + torch.rand(self._sample_count, device=lengths.device)) / self._sample_count
        positions = torch.searchsorted(self.padding_probabilities.cumsum(dim=0)[:-1], quantiles)
        return positions, (positions >= lengths) / (self._sample_count * self.padding_probabilities[positions])

    def _run_layer(self, index: int, frames: Padded) -> Padded:
        hidden, attention_bias = split_attention_bias(frames)
        hidden = self.encoder.layers[index](hidden, attention_bias)
        if index == len(self.encoder.layers) - 1:
            hidden = self.encoder.layer_norm(hidden)
        return Padded(torch.cat([hidden, frames.data[..., -1:]], dim=2), frames.lengths)
