"""The attention RNN decoder as a scorer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.attention_rnn import AttentionRNNDecoder, DecoderState
from voxrepro.nn.layers.attention import AttentionMemory

DecoderScorerState = tuple[DecoderState, AttentionMemory]


@dataclass(frozen=True)
class DecoderScorer:
    """Scores tokens by the RNN decoder's log-probabilities at `temperature`."""

    decoder: AttentionRNNDecoder
    temperature: float = 1.0

    def init_state(self, encoded: Padded, beam_size: int) -> DecoderScorerState:
        memory = self.decoder.attention.precompute_memory(encoded)
        return self.decoder.init_state(memory, beam_size), memory

    def score_tokens(self, state: DecoderScorerState, last_tokens: Tensor) -> tuple[Tensor, DecoderScorerState]:
        decoder_state, memory = state
        decoder_state = self.decoder.advance_state(self.decoder.embedding(last_tokens), decoder_state, memory)
        logits = self.decoder.compute_logits(decoder_state.top_hidden, decoder_state.context)
        return (logits.float() / self.temperature).log_softmax(dim=-1), (decoder_state, memory)

    def reorder_state(self, state: DecoderScorerState, parents: Tensor) -> DecoderScorerState:
        decoder_state, memory = state
        batch_indices = torch.arange(len(parents), device=parents.device)[:, None]
        return decoder_state.select_indices(batch_indices, parents), memory

    def select_utterances(self, state: DecoderScorerState, batch_indices: Tensor) -> DecoderScorerState:
        decoder_state, memory = state
        decoder_state = decoder_state.select_indices(batch_indices)
        return decoder_state, AttentionMemory(*(tensor[batch_indices] for tensor in memory))
