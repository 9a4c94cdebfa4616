"""The attention of the RNN decoder over the encoder's frames: content-based, location-aware and key-value.

These correspond to SpeechBrain's `ContentBasedAttention`, `LocationAwareAttention` and `KeyValueAttention`.
"""

from itertools import product
from typing import Annotated, Literal, NamedTuple, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.multi_head_attention import merge_heads, split_heads

# The maximum number of elements in additive attention's hidden tensor during search
_CPU_CHUNK_ELEMENTS = 2**18
_GPU_CHUNK_ELEMENTS = 2**27
_BLOCK_FRAME_COUNT = 16  # of the location convolution during search


class KeyValueConfig(Config):
    """The settings of `model.decoder.attention` with `kind: key_value`."""

    kind: Literal["key_value"]
    size: PositiveInt = 512
    heads: PositiveInt = 1
    cosine_scale: PositiveFloat | None = None

    @model_validator(mode="after")
    def _validate_head_count(self) -> Self:
        if self.size % self.heads:
            raise ValueError(f"size ({self.size}) must be a multiple of heads ({self.heads})")
        return self

    def build_module(self, encoder_size: int, query_size: int) -> "Attention":
        return KeyValueAttention(encoder_size, query_size, self.size, self.heads, self.cosine_scale)


class ContentConfig(Config):
    """The settings of `model.decoder.attention` with `kind: content`."""

    kind: Literal["content"]
    size: PositiveInt = 512

    def build_module(self, encoder_size: int, query_size: int) -> "Attention":
        return AdditiveAttention(encoder_size, query_size, self.size)


class LocationConfig(Config):
    """The settings of `model.decoder.attention` with `kind: location`."""

    kind: Literal["location"]
    size: PositiveInt = 256
    channels: PositiveInt = 10
    reach: PositiveInt = 100  # the convolution's kernel size is 2 * reach + 1 frames

    def build_module(self, encoder_size: int, query_size: int) -> "Attention":
        return AdditiveAttention(encoder_size, query_size, self.size, _LocationConvolution(self))


AttentionConfig = Annotated[KeyValueConfig | ContentConfig | LocationConfig, Field(discriminator="kind")]


class AttentionMemory(NamedTuple):
    """The projected encoder output, computed once for a batch and shared by every step and every beam."""

    keys: Tensor  # (batch, heads, frames, head size)
    values: Tensor  # (batch, heads, frames, head size)
    bias: Tensor  # (batch, 1, frames), minus infinity on padding


class Attention(nn.Module):
    """The base class of the RNN decoder's attention.

    `forward` maps decoder states (batch, beam, query size) and the previous weights (batch, beam, frames) to context
    vectors (batch, beam, size) and the new weights. With several heads, it returns the first head's weights.
    """

    def __init__(self, encoder_size: int, query_size: int, size: int, head_count: int = 1) -> None:
        super().__init__()
        self.key = nn.Linear(encoder_size, size)
        self.value = nn.Linear(encoder_size, size)
        self.query = nn.Linear(query_size, size)
        self.head_count = head_count

    def precompute_memory(self, encoded: Padded) -> AttentionMemory:
        keys = split_heads(self.key(encoded.data), self.head_count).contiguous()
        values = split_heads(self.value(encoded.data), self.head_count).contiguous()
        return AttentionMemory(keys, values, torch.where(encoded.compute_mask(), 0.0, -torch.inf)[:, None])


class KeyValueAttention(Attention):
    """Scaled dot-product attention or, given `cosine_scale`, the cosine of query and key times that scale.

    Dot products can grow without bound at a high learning rate, until the softmax saturates on one frame and training
    diverges. A cosine is bounded.
    """

    def __init__(
        self, encoder_size: int, query_size: int, size: int, head_count: int, cosine_scale: float | None = None
    ) -> None:
        super().__init__(encoder_size, query_size, size, head_count)
        self.cosine_scale = cosine_scale

    def precompute_memory(self, encoded: Padded) -> AttentionMemory:
        keys, values, bias = super().precompute_memory(encoded)
        keys = _normalize_vectors(keys) * self.cosine_scale if self.cosine_scale else keys * keys.shape[-1] ** -0.5
        return AttentionMemory(keys, values, bias)

    def forward(self, states: Tensor, memory: AttentionMemory, previous_weights: Tensor) -> tuple[Tensor, Tensor]:
        queries = split_heads(self.query(states), self.head_count)
        if self.cosine_scale:
            queries = _normalize_vectors(queries)
        scores = queries @ memory.keys.mT
        weights = (scores + memory.bias[:, None]).softmax(dim=-1)
        return merge_heads(weights @ memory.values), weights[:, 0]


class AdditiveAttention(Attention):
    """Content-based (Bahdanau et al., 2015) or, with `location`, location-aware attention (Chorowski et al., 2015)."""

    def __init__(
        self, encoder_size: int, query_size: int, size: int, location: "_LocationConvolution | None" = None
    ) -> None:
        super().__init__(encoder_size, query_size, size)
        self.location = location
        self.energy = nn.Linear(size, 1, bias=False)

    def precompute_memory(self, encoded: Padded) -> AttentionMemory:
        keys, values, bias = super().precompute_memory(encoded)
        return AttentionMemory(2 * keys, values, bias)  # doubled for _compute_energies

    def forward(self, states: Tensor, memory: AttentionMemory, previous_weights: Tensor) -> tuple[Tensor, Tensor]:
        queries = 2 * self.query(states)
        _, _, frame_count, size = memory.keys.shape
        max_element_count = _CPU_CHUNK_ELEMENTS if states.is_cpu else _GPU_CHUNK_ELEMENTS
        chunk_size = max(max_element_count // (frame_count * size), 1)
        if torch.is_grad_enabled() or chunk_size >= queries.shape[:2].numel():
            features = self.location.apply_filters(previous_weights.detach()) if self.location else None
            energies = self._compute_energies(memory.keys, queries, features)
        else:
            energies = self._compute_chunked_energies(memory.keys, queries, previous_weights, chunk_size)
        weights = (energies + memory.bias).softmax(dim=-1)
        return weights @ memory.values[:, 0], weights

    def _compute_energies(self, doubled_keys: Tensor, doubled_queries: Tensor, features: Tensor | None) -> Tensor:
        """Return the unnormalized attention scores (batch, beam, frames). `features` are the location filters' output.

        tanh(x) is 2 * sigmoid(2x) - 1, which is several times faster on a CPU. The softmax cancels the constant.
        """
        if self.location:
            hidden: Tensor = self.location(features, doubled_keys, doubled_queries)
        else:
            hidden = doubled_keys + doubled_queries[:, :, None]
        return 2 * (hidden.sigmoid_() @ self.energy.weight[0]).view(*doubled_queries.shape[:2], -1)

    def _compute_chunked_energies(
        self, doubled_keys: Tensor, doubled_queries: Tensor, previous_weights: Tensor, chunk_size: int
    ) -> Tensor:
        """Return the same as `_compute_energies`, computed for `chunk_size` hypotheses at a time.

        With a wide beam, the hidden tensor (batch, beam, frames, size) would take gigabytes.
        """
        utterance_count = max(chunk_size // doubled_queries.shape[1], 1)
        features = self.location.apply_filters_in_blocks(previous_weights) if self.location else None
        energies = []
        for start, beam_start in product(
            range(0, len(doubled_keys), utterance_count), range(0, doubled_queries.shape[1], chunk_size)
        ):
            chunk = (slice(start, start + utterance_count), slice(beam_start, beam_start + chunk_size))
            chunk_features = None if features is None else features[chunk]
            energies.append(
                self._compute_energies(doubled_keys[chunk[0]], doubled_queries[chunk], chunk_features).flatten(0, 1)
            )
        return torch.cat(energies).view_as(previous_weights)


class _LocationConvolution(nn.Module):
    """A convolution over the previous attention weights.

    It is a matrix product with their sliding windows, which has no setup cost for a new length.
    """

    def __init__(self, config: LocationConfig) -> None:
        super().__init__()
        self.reach = config.reach
        self.filters = nn.Linear(2 * config.reach + 1, config.channels, bias=False)
        self.output = nn.Linear(config.channels, config.size)

    def apply_filters(self, weights: Tensor) -> Tensor:
        """Map attention weights (batch, beam, frames) to features (batch, beam, frames, channels)."""
        windows = functional.pad(weights, (self.reach, self.reach)).unfold(-1, 2 * self.reach + 1, 1)
        features: Tensor = self.filters(windows.flatten(0, 2))
        return torch.unflatten(features, 0, weights.shape)

    def apply_filters_in_blocks(self, weights: Tensor) -> Tensor:
        """Return the same as `apply_filters`, by a Toeplitz matrix that maps one window to a block of frames.

        That copies far fewer windows, which outweighs building the matrix if there are many hypotheses.
        """
        frame_count = weights.shape[2]
        window_size = 2 * self.reach + _BLOCK_FRAME_COUNT
        padded_weights = functional.pad(weights, (self.reach, self.reach + -frame_count % _BLOCK_FRAME_COUNT))
        windows = padded_weights.unfold(-1, window_size, _BLOCK_FRAME_COUNT).flatten(0, 2)
        padded_filters = functional.pad(self.filters.weight, (_BLOCK_FRAME_COUNT - 1, _BLOCK_FRAME_COUNT - 1))
        toeplitz = padded_filters.unfold(1, window_size, 1).flip(1).permute(2, 1, 0).flatten(1)
        features: Tensor = windows @ toeplitz
        return features.view(*weights.shape[:2], -1, self.filters.out_features)[:, :, :frame_count]

    def forward(self, features: Tensor, keys: Tensor, queries: Tensor) -> Tensor:
        """Return the sum of keys, queries and twice the projected features: (batch * beam * frames, size)."""
        queries = queries.add(self.output.bias, alpha=2).to(keys.dtype)
        hidden = (keys + queries[:, :, None]).flatten(0, 2)
        if hidden.dtype == self.output.weight.dtype and not torch.is_grad_enabled():  # autocast skips in-place forms
            return hidden.addmm_(features.flatten(0, 2), self.output.weight.T, alpha=2)
        return torch.addmm(hidden, features.flatten(0, 2), self.output.weight.T, alpha=2)


def _normalize_vectors(vectors: Tensor) -> Tensor:
    """Return unit vectors in the dtype of `vectors`, so that autocast does not cast the keys again at every step."""
    return functional.normalize(vectors, dim=-1, eps=1e-4).to(vectors.dtype)
