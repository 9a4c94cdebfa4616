"""Whisper's encoder on utterances that are zero-padded to 30 seconds, which an untuned decoder requires.

Most of the work is then on padding, whose activations depend much on their position and little on the utterance. So
they are computed once, for a reference input. For an utterance, only one frame of padding in `padding_stride` is
computed, and its neighbors take their reference values plus its difference from its own. Whisper uses some positions as
attention sinks, which differ from their neighbors. They are found by their large norms, and are always computed.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.frontends.network import FrontendBlock
from voxrepro.nn.frontends.whisper import SAMPLES_PER_FRAME, WhisperNetwork
from voxrepro.nn.layers.multi_head_attention import merge_heads, split_heads

_MARGIN_FRAME_COUNT = 50  # of the padding after an utterance, which is always computed
_MIN_SINK_NORM_RATIO = 1.5  # to the median norm of the last layer's frames


class _Reference(NamedTuple):
    activations: list[Tensor]  # each layer's keys and values, then the output; each (1, 1500, feature_dim)
    is_sink: Tensor  # (1500,)


class PaddedWhisperNetwork(WhisperNetwork):
    """The encoder as a single block. It is exact with a `padding_stride` of 1, and otherwise must stay frozen."""

    max_batch_size = 8  # a decoder's keys and values for each utterance are of 30 s, however short it is

    def __init__(self, encoder: Any, mel_filters: Tensor, padding_stride: int) -> None:
        super().__init__(encoder, mel_filters)
        self._padding_stride = padding_stride
        self._frame_count: int = encoder.config.max_source_positions

    def list_blocks(self) -> list[FrontendBlock]:
        return [FrontendBlock(self, [self])]

    def forward(self, waveforms: Padded) -> Padded:
        """Map waveforms (batch, samples) to all the frames of 30 seconds, (batch, 1500, feature_dim)."""
        if torch.compiler.is_exporting():  # one waveform, without padding
            frames = self._encode_waveform(waveforms.data[0])
            return Padded(frames, torch.full_like(waveforms.lengths, self._frame_count))
        if self._padding_stride == 1 and uses_static_shapes(waveforms.data.device):
            samples = functional.pad(
                waveforms.data, (0, self._frame_count * SAMPLES_PER_FRAME - waveforms.data.shape[1])
            )
            padded = Padded(samples, torch.full_like(waveforms.lengths, samples.shape[1]))
            hidden, lengths = WhisperNetwork._run_convolutions(self, padded)
            return Padded(self._run_layers(hidden, lambda frames: frames)[0], lengths)
        return pad_sequences([self._encode_waveform(waveform)[0] for waveform in waveforms.unpad_sequences()])

    def _encode_waveform(self, waveform: Tensor) -> Tensor:
        hidden = self._compute_embeddings(waveform)
        if self._padding_stride == 1:
            return self._run_layers(hidden, lambda frames: frames)[0]
        positions, sources = self._select_positions(waveform.shape[0] // SAMPLES_PER_FRAME + _MARGIN_FRAME_COUNT)
        references = iter(self._reference.activations)

        def expand_frames(frames: Tensor) -> Tensor:
            reference = next(references)
            return (frames - reference[:, positions]).index_select(1, sources).add_(reference)

        return self._run_layers(hidden[:, positions], expand_frames)[0]

    def _compute_embeddings(self, waveform: Tensor) -> Tensor:
        """Return the first layer's input. The convolutions give one vector for all padding but the last frame."""
        length = min(waveform.shape[0] // SAMPLES_PER_FRAME + _MARGIN_FRAME_COUNT, self._frame_count)
        waveform = functional.pad(waveform, (0, length * SAMPLES_PER_FRAME - waveform.shape[0]))
        lengths = torch.full((1,), waveform.shape[0], device=waveform.device)
        frames = self._compute_convolutions(Padded(waveform[None], lengths)).data
        padding = frames[:, -2:-1].expand(-1, self._frame_count - length, -1)
        position_embeddings: Tensor = self.encoder.embed_positions.weight
        return torch.cat([frames[:, :-1], padding, frames[:, -1:]], dim=1) + position_embeddings

    def _select_positions(self, dense_length: int) -> tuple[Tensor, Tensor]:
        """Return the positions to compute, and for each of the 1500 the index of the one that stands for it."""
        indices = torch.arange(self._frame_count, device=self.window.device)
        is_skipped = ~self._reference.is_sink & (indices >= dense_length) & (indices < self._frame_count - 1)
        # The other positions form groups of `padding_stride`, and the lower median of each group is computed.
        ranks = is_skipped.long().cumsum(dim=0) - 1
        offsets = ranks % self._padding_stride
        group_sizes = (ranks[-1] + 1 - (ranks - offsets)).clamp(max=self._padding_stride)
        median_ranks = ranks - offsets + (group_sizes - 1) // 2
        is_computed = ~is_skipped | (ranks == median_ranks)
        positions_by_rank = indices.scatter(0, ranks.where(is_skipped, self._frame_count - 1), indices)
        representatives = positions_by_rank[median_ranks.clamp(min=0)].where(is_skipped, indices)
        return is_computed.nonzero()[:, 0], is_computed.long().cumsum(dim=0)[representatives] - 1

    def _run_layers(self, hidden: Tensor, expand_frames: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Return the output and the last layer's. `expand_frames` maps the keys, values and output to 1500 frames."""
        for layer in self.encoder.layers:
            attention = layer.self_attn
            normalized = layer.self_attn_layer_norm(hidden)
            queries = split_heads(attention.q_proj(normalized), attention.num_heads)
            keys = split_heads(expand_frames(attention.k_proj(normalized)), attention.num_heads)
            values = split_heads(expand_frames(attention.v_proj(normalized)), attention.num_heads)
            context = functional.scaled_dot_product_attention(queries, keys, values)
            hidden = hidden + attention.out_proj(merge_heads(context))
            hidden = hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
        return expand_frames(self.encoder.layer_norm(hidden)), hidden

    @cached_property
    @torch.no_grad()
    def _reference(self) -> _Reference:
        activations = []

        def record_frames(frames: Tensor) -> Tensor:
            activations.append(frames)
            return frames

        # Half a second of 255 Hz. The padding's log mel level follows the peak, so silence would be atypical.
        tone = 0.1 * torch.sin(0.1 * torch.arange(8000, device=self.window.device))
        _, hidden = self._run_layers(self._compute_embeddings(tone), record_frames)
        norms = hidden[0].norm(dim=1)
        return _Reference(activations, norms > _MIN_SINK_NORM_RATIO * norms.median())
