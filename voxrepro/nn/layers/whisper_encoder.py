"""The weights and layers of Whisper's encoder, under transformers' names.

A trained model is loaded with these, since importing transformers takes longer than importing torch.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.layers.multi_head_attention import merge_heads, split_heads

_FP16_LIMIT = torch.finfo(torch.float16).max - 1000


class WhisperEncoder(nn.Module):
    """The modules of the encoder that the transformers configuration `architecture` describes. The caller runs them."""

    def __init__(self, architecture: Mapping[str, Any]) -> None:
        super().__init__()
        feature_dim = architecture["d_model"]
        self.conv1 = nn.Conv1d(architecture["num_mel_bins"], feature_dim, 3, padding=1)
        self.conv2 = nn.Conv1d(feature_dim, feature_dim, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(architecture["max_source_positions"], feature_dim)
        self.layers = nn.ModuleList(_EncoderLayer(architecture) for _ in range(architecture["encoder_layers"]))
        self.layer_norm = nn.LayerNorm(feature_dim)


class _EncoderLayer(nn.Module):
    def __init__(self, architecture: Mapping[str, Any]) -> None:
        super().__init__()
        feature_dim = architecture["d_model"]
        self.self_attn = _SelfAttention(
            feature_dim, architecture["encoder_attention_heads"], architecture["attention_dropout"]
        )
        self.self_attn_layer_norm = nn.LayerNorm(feature_dim)
        self.fc1 = nn.Linear(feature_dim, architecture["encoder_ffn_dim"])
        self.fc2 = nn.Linear(architecture["encoder_ffn_dim"], feature_dim)
        self.final_layer_norm = nn.LayerNorm(feature_dim)
        self.dropout = nn.Dropout(architecture["dropout"])
        self.activation_dropout = nn.Dropout(architecture["activation_dropout"])

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """Map (batch, frames, feature_dim) to the same shape. `mask` (batch, 1, 1, frames) is False on padding."""
        hidden = hidden + self.dropout(self.self_attn(self.self_attn_layer_norm(hidden), mask))
        activations = self.activation_dropout(functional.gelu(self.fc1(self.final_layer_norm(hidden))))
        output: Tensor = hidden + self.dropout(self.fc2(activations))
        return output.clamp(-_FP16_LIMIT, _FP16_LIMIT) if output.dtype == torch.float16 else output


class _SelfAttention(nn.Module):
    def __init__(self, feature_dim: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.k_proj = nn.Linear(feature_dim, feature_dim, bias=False)
        self.v_proj = nn.Linear(feature_dim, feature_dim)
        self.q_proj = nn.Linear(feature_dim, feature_dim)
        self.out_proj = nn.Linear(feature_dim, feature_dim)
        self._head_count = head_count
        self._dropout = dropout

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        queries, keys, values = (
            split_heads(projection(hidden), self._head_count) for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        dropout = self._dropout if self.training else 0.0
        context = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout)
        output: Tensor = self.out_proj(merge_heads(context))
        return output
