"""Constrained decoding with a grammar that has many states, and few of a large vocabulary's tokens in each."""

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.tokenizer.token_automaton import Transitions


class SparseGrammarScorer:
    """GrammarScorer's counterpart for transitions in compressed sparse rows. A step's shapes are static.

    Its state (batch, beam) is each hypothesis's grammar state before its last token.
    """

    def __init__(self, transitions: Transitions, vocab_size: int) -> None:
        self._vocab_size = vocab_size
        row_lengths = torch.tensor(list(map(len, transitions)))
        self._last_indices = row_lengths.cumsum(dim=0) - 1
        self._first_indices = self._last_indices - row_lengths + 1
        self._offsets = torch.arange(int(row_lengths.max()))
        self._tokens = torch.tensor([token for row in transitions for token in row])
        self._targets = torch.tensor([target for row in transitions for target in row.values()])

    def init_state(self, encoded: Padded, beam_size: int) -> Tensor:
        for name in ("_first_indices", "_last_indices", "_offsets", "_tokens", "_targets"):
            setattr(self, name, getattr(self, name).to(encoded.data.device))
        return self._tokens.new_zeros(encoded.lengths.shape[0], beam_size)

    def score_tokens(self, state: Tensor, last_tokens: Tensor) -> tuple[Tensor, Tensor]:
        """A token without a transition, as that of the first step or of an inactive beam, leads to the start state."""
        indices = self._list_transitions(state)
        state = (self._targets[indices] * (self._tokens[indices] == last_tokens[..., None])).amax(dim=-1)
        scores = torch.full((*state.shape, self._vocab_size), -torch.inf, device=state.device)
        return scores.scatter(2, self._tokens[self._list_transitions(state)], 0.0), state

    def reorder_state(self, state: Tensor, parents: Tensor) -> Tensor:
        return state.gather(1, parents)

    def select_utterances(self, state: Tensor, batch_indices: Tensor) -> Tensor:
        return state[batch_indices]

    def _list_transitions(self, state: Tensor) -> Tensor:
        """Return the indices (batch, beam, longest row) of each state's transitions, padded with its last."""
        return (self._first_indices[state][..., None] + self._offsets).minimum(self._last_indices[state][..., None])
