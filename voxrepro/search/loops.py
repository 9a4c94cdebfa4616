"""Ending a hypothesis that repeats itself."""

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.whisper import MIN_LOOP_LENGTH, MIN_LOOP_REPETITION_COUNT

_MAX_PERIOD = MIN_LOOP_LENGTH // MIN_LOOP_REPETITION_COUNT


class LoopScorer:
    """Allows only the end token once the last `MIN_LOOP_LENGTH` tokens are periodic. Its state is those tokens."""

    def __init__(self, vocab_size: int) -> None:
        self._vocab_size = vocab_size

    def init_state(self, encoded: Padded, beam_size: int) -> Tensor:
        placeholders = torch.arange(-MIN_LOOP_LENGTH, 0, device=encoded.data.device)
        return placeholders.expand(len(encoded.lengths), beam_size, -1)

    def score_tokens(self, state: Tensor, last_tokens: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([state[..., 1:], last_tokens[..., None]], dim=2)
        matches = [(state[..., period:] == state[..., :-period]).all(dim=2) for period in range(1, _MAX_PERIOD + 1)]
        is_loop = torch.stack(matches).any(dim=0)
        scores = torch.where(is_loop, -torch.inf, 0.0)[..., None].repeat(1, 1, self._vocab_size)
        scores[..., END].zero_()
        return scores, state

    def reorder_state(self, state: Tensor, parents: Tensor) -> Tensor:
        return state.take_along_dim(parents[..., None], dim=1)

    def select_utterances(self, state: Tensor, batch_indices: Tensor) -> Tensor:
        return state[batch_indices]
