"""Shallow fusion: a language model as a scorer in the beam search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.language_model import LanguageModel

_LSTMBeamState = tuple[Tensor, ...]  # the hidden and cell states, each of shape (layers, batch, beam, hidden)


@dataclass(frozen=True)
class LanguageModelScorer:
    """The language model's log-probability of each next token. It is independent of the encoder's output."""

    model: LanguageModel

    def init_state(self, encoded: Padded, beam_size: int) -> _LSTMBeamState:
        batch_size = len(encoded.lengths)
        flat_state = self.model.init_state(batch_size * beam_size)
        return tuple(torch.unflatten(tensor, 1, (batch_size, beam_size)) for tensor in flat_state)

    def score_tokens(self, state: _LSTMBeamState, last_tokens: Tensor) -> tuple[Tensor, _LSTMBeamState]:
        hidden, cell = state
        logits, flat_state = self.model.advance_state(last_tokens.flatten(), (hidden.flatten(1, 2), cell.flatten(1, 2)))
        scores = logits.float().log_softmax(dim=-1).view(*last_tokens.shape, -1)
        return scores, tuple(tensor.view(hidden.shape) for tensor in flat_state)

    def reorder_state(self, state: _LSTMBeamState, parents: Tensor) -> _LSTMBeamState:
        batch_indices = torch.arange(len(parents), device=parents.device)[:, None]
        return tuple(tensor[:, batch_indices, parents] for tensor in state)

    def select_utterances(self, state: _LSTMBeamState, batch_indices: Tensor) -> _LSTMBeamState:
        return tuple(tensor[:, batch_indices] for tensor in state)
