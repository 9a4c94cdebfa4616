"""The sublayers of the Transformer and the Conformer: multi-head attention, feed-forward, and sinusoidal positions.

The sublayers are pre-norm, and the caller adds the residual connection.
"""

from typing import Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded

KeysAndValues = tuple[Tensor, Tensor]  # each (batch, heads, time, head size)


class TransformerLayersConfig(Config):
    """The settings that the Transformer decoder and the Conformer share."""

    layers: PositiveInt
    hidden: PositiveInt = 256
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 2048
    dropout: Probability = 0.1
    attention_dropout: Probability = 0.0

    @model_validator(mode="after")
    def _validate_head_count(self) -> Self:
        if self.hidden % (2 * self.heads):  # positional embeddings are pairs of a sine and a cosine
            raise ValueError(f"hidden ({self.hidden}) must be a multiple of twice the heads ({self.heads})")
        return self


class MultiHeadAttention(nn.Module):
    """Multi-head scaled dot-product attention.

    The caller applies `norm` and the projections, so that it can cache keys and values, or apply rotary embeddings.
    """

    def __init__(self, config: TransformerLayersConfig, source_size: int) -> None:
        super().__init__()
        self.head_count = config.heads
        self.norm = nn.LayerNorm(config.hidden)
        self.dropout = nn.Dropout(config.dropout)
        self.attention_dropout = config.attention_dropout
        self.query = nn.Linear(config.hidden, config.hidden)
        self.output = nn.Linear(config.hidden, config.hidden)
        self.key = nn.Linear(source_size, config.hidden, bias=False)
        self.value = nn.Linear(source_size, config.hidden)

    def project_queries(self, hidden: Tensor) -> Tensor:
        return split_heads(self.query(hidden), self.head_count)

    def project_keys_and_values(self, source: Tensor) -> KeysAndValues:
        return split_heads(self.key(source), self.head_count), split_heads(self.value(source), self.head_count)

    def forward(self, queries: Tensor, keys_and_values: KeysAndValues, mask: Tensor) -> Tensor:
        """Return the output (batch, queries, hidden). `mask` is true where a query may attend to a key, or a bias."""
        keys, values = keys_and_values
        dropout = self.attention_dropout if self.training else 0.0
        if queries.is_cpu and queries.dtype == torch.bfloat16:  # where the fused kernel's backward pass is slow
            context = functional.dropout(compute_attention_weights(queries, keys, mask), dropout) @ values
        else:
            context = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout)
        output: Tensor = self.dropout(self.output(merge_heads(context)))
        return output


def compute_attention_weights(queries: Tensor, keys: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
    """Return the weights (batch, heads, queries, keys) of `scaled_dot_product_attention`. Each query needs a key."""
    scores = (queries * (scale or queries.shape[-1] ** -0.5)) @ keys.mT
    scores = scores.add_(mask) if mask.is_floating_point() else scores.masked_fill_(~mask, -torch.inf)
    return scores.softmax(dim=-1)


def split_attention_bias(frames: Padded) -> tuple[Tensor, Tensor]:
    """Return the features of `frames`, and from their last one, a log weight, the bias (batch, 1, 1, frames)."""
    bias = frames.data[..., -1].detach().masked_fill(~frames.compute_mask(), -torch.inf)
    return frames.data[..., :-1], bias[:, None, None]


def split_heads(hidden: Tensor, head_count: int) -> Tensor:
    """Map (batch, time, size) to (batch, heads, time, head size)."""
    return torch.unflatten(hidden, -1, (head_count, -1)).transpose(1, 2)


def merge_heads(hidden: Tensor) -> Tensor:
    """Map (batch, heads, time, head size) to (batch, time, size)."""
    return hidden.transpose(1, 2).flatten(2)


def build_feed_forward(config: TransformerLayersConfig, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(config.hidden),
        nn.Linear(config.hidden, config.feed_forward),
        activation,
        nn.Linear(config.feed_forward, config.hidden),
        nn.Dropout(config.dropout),
    )


def compute_sinusoids(length: int, size: int, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """Return sines and cosines, each (length, size / 2), with wavelengths from about 6 to 60,000 positions."""
    positions = torch.arange(length, device=device)[:, None]
    frequencies = 1e-4 ** (torch.arange(0, size, 2, device=device) / size)
    angles = positions * frequencies
    return angles.sin(), angles.cos()
