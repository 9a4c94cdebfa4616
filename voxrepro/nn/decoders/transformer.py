"""The Transformer decoder. Training passes all tokens at once, and search one at a time, with a key-value cache."""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.base import Decoder
from voxrepro.nn.layers.multi_head_attention import (
    KeysAndValues,
    MultiHeadAttention,
    TransformerLayersConfig,
    build_feed_forward,
    compute_sinusoids,
)

_POSITION_COUNT = 1024  # later tokens reuse the last positional embedding


class TransformerConfig(TransformerLayersConfig):
    """The settings of `model.decoder` with `kind: transformer`."""

    kind: Literal["transformer"]
    layers: PositiveInt = 6
    pretrained: bool = False  # initialize it from the decoder of the frontend's Whisper model

    def build_module(self, encoder_size: int, vocab_size: int) -> "TransformerDecoder":
        return TransformerDecoder(self, encoder_size, vocab_size)


class KVCache(NamedTuple):
    """Each layer's keys and values. Those of cross-attention are computed once, and shared by an utterance's beams."""

    cross_attention: list[KeysAndValues]
    encoder_mask: Tensor  # (batch, 1, 1, frames)
    self_attention: list[KeysAndValues]  # their first dimension is batch * beam; empty before the first step


class TransformerDecoder(Decoder):
    """A pre-norm Transformer decoder with absolute positional embeddings, in the layout of Whisper's."""

    positions: Tensor

    def __init__(self, config: TransformerConfig, encoder_size: int, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocab_size, config.hidden)
        self.register_buffer("positions", torch.cat(compute_sinusoids(_POSITION_COUNT, config.hidden), dim=1))
        self.layers = nn.ModuleList(_DecoderLayer(config, encoder_size) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.hidden)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(config.hidden, vocab_size)

    def forward(self, encoded: Padded, previous_tokens: Tensor) -> Tensor:
        """Map the reference's previous tokens (batch, steps) to logits (batch, steps, vocabulary)."""
        logits, _ = self.advance_cache(previous_tokens, self.init_cache(encoded))
        return logits

    def get_pretrained_parameters(self) -> list[nn.Parameter]:
        return [*self.layers.parameters(), *self.norm.parameters()] if self.config.pretrained else []

    def init_cache(self, encoded: Padded) -> KVCache:
        layers = (layer for layer in self.layers if isinstance(layer, _DecoderLayer))
        cross_attention = [layer.cross_attention.project_keys_and_values(encoded.data) for layer in layers]
        return KVCache(cross_attention, encoded.compute_mask()[:, None, None], self_attention=[])

    def advance_cache(self, tokens: Tensor, cache: KVCache) -> tuple[Tensor, KVCache]:
        """Map tokens (batch * beam, steps) to logits (batch * beam, steps, vocabulary) and the extended cache."""
        hidden, cache = self.compute_hidden_states(tokens, cache)
        return self.output(hidden), cache

    def compute_hidden_states(self, tokens: Tensor, cache: KVCache) -> tuple[Tensor, KVCache]:
        """Return the output layer's input (batch * beam, steps, hidden) and the extended cache."""
        cached_length = cache.self_attention[0][0].shape[2] if cache.self_attention else 0
        positions = torch.arange(cached_length, cached_length + tokens.shape[1], device=tokens.device)
        positions = positions.clamp(max=_POSITION_COUNT - 1)
        hidden = self.dropout(self.embedding(tokens) + self.positions[positions])
        self_attention = []
        for index, layer in enumerate(self.layers):
            self_cache = cache.self_attention[index] if cached_length else None
            hidden, self_cache = layer(hidden, self_cache, cache.cross_attention[index], cache.encoder_mask)
            self_attention.append(self_cache)
        return self.norm(hidden), cache._replace(self_attention=self_attention)


class _DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig, encoder_size: int) -> None:
        super().__init__()
        self.self_attention = MultiHeadAttention(config, config.hidden)
        self.cross_attention = MultiHeadAttention(config, encoder_size)
        self.feed_forward = build_feed_forward(config, nn.GELU())

    def forward(
        self, hidden: Tensor, self_cache: KeysAndValues | None, cross_cache: KeysAndValues, encoder_mask: Tensor
    ) -> tuple[Tensor, KeysAndValues]:
        normalized = self.self_attention.norm(hidden)
        keys, values = self.self_attention.project_keys_and_values(normalized)
        if self_cache:
            keys = torch.cat([self_cache[0], keys], dim=2)
            values = torch.cat([self_cache[1], values], dim=2)
        query_count = hidden.shape[1]
        key_count = keys.shape[2]
        causal_mask = hidden.new_ones(query_count, key_count, dtype=torch.bool).tril(key_count - query_count)
        queries = self.self_attention.project_queries(normalized)
        hidden = hidden + self.self_attention(queries, (keys, values), causal_mask)

        # An utterance's beams form one sequence of queries, (batch, beam * steps, hidden), over its shared keys.
        normalized = self.cross_attention.norm(hidden).view(len(encoder_mask), -1, hidden.shape[2])
        queries = self.cross_attention.project_queries(normalized)
        hidden = hidden + self.cross_attention(queries, cross_cache, encoder_mask).view_as(hidden)
        return hidden + self.feed_forward(hidden), (keys, values)
