"""The intent and slot tagger as a scorer."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.tagger import Tagger
from voxrepro.tokenizer.base import END


class _State(NamedTuple):
    word_logits: Tensor  # (batch, steps, vocabulary)
    word_counts: Tensor  # (batch,)
    intents: Tensor  # (batch, beam)
    steps: Tensor  # (batch,)


@dataclass(frozen=True)
class TaggerScorer:
    """Scores an intent and then one tag for each word. The end token is forbidden before the last tag, then forced."""

    tagger: Tagger
    temperature: float = 1.0

    def init_state(self, encoded: Padded, beam_size: int) -> _State:
        word_counts = encoded.lengths
        return _State(
            word_logits=self.tagger.compute_word_logits(encoded),
            word_counts=word_counts,
            intents=word_counts.new_full((len(word_counts), beam_size), END),
            steps=torch.zeros_like(word_counts),
        )

    def score_tokens(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        intents = last_tokens.where(state.steps[:, None] == 1, state.intents)
        steps = state.steps.clamp(max=state.word_logits.shape[1] - 1)  # a GPU runs past the end until it synchronizes
        word_logits = state.word_logits.take_along_dim(steps[:, None, None], dim=1)
        logits = word_logits + self.tagger.compute_history_logits(last_tokens, intents)
        is_end = torch.arange(logits.shape[2], device=logits.device) == END
        has_ended = (state.steps > state.word_counts)[:, None, None]
        scores = (logits / self.temperature).log_softmax(dim=-1).masked_fill(has_ended, 0)
        scores = scores.masked_fill(is_end != has_ended, -torch.inf)
        return scores, state._replace(intents=intents, steps=state.steps + 1)

    def reorder_state(self, state: _State, parents: Tensor) -> _State:
        return state._replace(intents=state.intents.gather(1, parents))

    def select_utterances(self, state: _State, batch_indices: Tensor) -> _State:
        return _State(*(tensor[batch_indices] for tensor in state))
