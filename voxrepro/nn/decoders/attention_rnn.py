"""The attention RNN decoder, equivalent to SpeechBrain's `AttentionalRNNDecoder`.

Training and search share `advance_state`; training has a beam size of 1. The attention is in layers/attention.py.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.base import Decoder
from voxrepro.nn.layers.attention import AttentionConfig, AttentionMemory


class AttentionRNNConfig(Config):
    """The settings of `model.decoder` with `kind: gru` or `kind: lstm`."""

    kind: Literal["gru", "lstm"]
    layers: PositiveInt = 3
    hidden: PositiveInt = 512
    embedding: PositiveInt = 128
    dropout: Probability = 0.0
    attention: AttentionConfig

    def build_module(self, encoder_size: int, vocab_size: int) -> "AttentionRNNDecoder":
        return AttentionRNNDecoder(self, encoder_size, vocab_size)


class DecoderState(NamedTuple):
    """The recurrent state and the last attention output of every hypothesis."""

    layers: tuple[tuple[Tensor, ...], ...]  # each layer's hidden state (batch, beam, hidden), and an LSTM's cell state
    context: Tensor  # (batch, beam, attention size)
    weights: Tensor  # (batch, beam, frames), the attention weights

    @property
    def top_hidden(self) -> Tensor:
        """The top layer's hidden state, of shape (batch, beam, hidden)."""
        return self.layers[-1][0]

    def select_indices(self, *indices: Tensor) -> "DecoderState":
        """Return the state indexed along the batch dimension or, with two `indices`, along batch and beam."""
        layers = tuple(tuple(tensor[indices] for tensor in layer) for layer in self.layers)
        return DecoderState(layers, self.context[indices], self.weights[indices])


class AttentionRNNDecoder(Decoder):
    """A stack of GRU or LSTM cells with attention, whose input is the last token and the last context vector."""

    def __init__(self, config: AttentionRNNConfig, encoder_size: int, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self._is_lstm = config.kind == "lstm"
        self.embedding = nn.Embedding(vocab_size, config.embedding)
        cell_class = nn.LSTMCell if self._is_lstm else nn.GRUCell
        input_sizes = [config.embedding + config.attention.size] + [config.hidden] * (config.layers - 1)
        self.cells = nn.ModuleList(cell_class(size, config.hidden) for size in input_sizes)
        self.attention = config.attention.build_module(encoder_size, config.hidden)
        self.dropout = nn.Dropout(config.dropout)
        self.merge = nn.Linear(config.attention.size + config.hidden, config.hidden)
        self.output = nn.Linear(config.hidden, vocab_size)

    def forward(self, encoded: Padded, previous_tokens: Tensor) -> Tensor:
        """Map the reference's previous tokens (batch, steps) to logits (batch, steps, vocabulary)."""
        memory = self.attention.precompute_memory(encoded)
        state = self.init_state(memory, beam_size=1)
        hidden_states = []
        contexts = []
        # Only the recurrence is in the loop: embeddings and logits are each one call for the whole sequence.
        for embedded in self.embedding(previous_tokens).split(1, dim=1):
            state = self.advance_state(embedded, state, memory)
            hidden_states.append(state.top_hidden)
            contexts.append(state.context)
        return self.compute_logits(torch.cat(hidden_states, dim=1), torch.cat(contexts, dim=1))

    def init_state(self, memory: AttentionMemory, beam_size: int) -> DecoderState:
        batch_size = len(memory.values)
        zeros = memory.values.new_zeros(batch_size, beam_size, self.config.hidden)
        layer_state = (zeros, zeros) if self._is_lstm else (zeros,)
        context = memory.values.new_zeros(batch_size, beam_size, self.config.attention.size)
        uniform_weights = memory.bias.softmax(dim=-1).expand(-1, beam_size, -1)
        return DecoderState((layer_state,) * self.config.layers, context, uniform_weights)

    def advance_state(self, embedded: Tensor, state: DecoderState, memory: AttentionMemory) -> DecoderState:
        """Return the state after one more token, whose embedding is `embedded` (batch, beam, embedding)."""
        hidden = torch.cat([embedded, state.context], dim=-1)
        layer_states = []
        for cell, previous_state in zip(self.cells, state.layers, strict=True):
            inputs = self.dropout(hidden).flatten(0, 1)
            flat_state = tuple(tensor.flatten(0, 1) for tensor in previous_state)
            flat_state = cell(inputs, flat_state) if self._is_lstm else (cell(inputs, *flat_state),)
            layer_states.append(tuple(tensor.view(previous_state[0].shape) for tensor in flat_state))
            hidden = layer_states[-1][0]
        context, weights = self.attention(hidden, memory, state.weights)
        return DecoderState(tuple(layer_states), context, weights)

    def compute_logits(self, hidden: Tensor, context: Tensor) -> Tensor:
        logits: Tensor = self.output(self.merge(self.dropout(torch.cat([context, hidden], dim=-1))))
        return logits
