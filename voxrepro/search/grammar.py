"""Constrained decoding with the tokenizer's finite-state grammar."""

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.tokenizer.base import START_STATE, Tokenizer, assign_token_ids


class GrammarScorer:
    """Scores a token 0 if the grammar allows it, and minus infinity if it would make the output unparsable.

    Its state (batch, beam) is each hypothesis's grammar state before its last token.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        rules = tokenizer.build_grammar()
        source_states = [source_state for source_state, _, _ in rules]
        state_ids = assign_token_ids(list(dict.fromkeys([START_STATE, *source_states])), 0)
        self._transitions = torch.zeros(len(state_ids), len(tokenizer), dtype=torch.long)
        self._scores = torch.full(self._transitions.shape, -torch.inf)
        for source_state, tokens, target_state in rules:
            self._transitions[state_ids[source_state], list(tokens)] = state_ids[target_state]
            self._scores[state_ids[source_state], list(tokens)] = 0

    def init_state(self, encoded: Padded, beam_size: int) -> Tensor:
        self._transitions = self._transitions.to(encoded.data.device)
        self._scores = self._scores.to(encoded.data.device)
        return self._transitions.new_zeros(len(encoded.lengths), beam_size)

    def score_tokens(self, state: Tensor, last_tokens: Tensor) -> tuple[Tensor, Tensor]:
        state = self._transitions[state, last_tokens]
        return self._scores[state], state

    def reorder_state(self, state: Tensor, parents: Tensor) -> Tensor:
        return state.gather(1, parents)

    def select_utterances(self, state: Tensor, batch_indices: Tensor) -> Tensor:
        return state[batch_indices]
