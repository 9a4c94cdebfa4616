"""The coverage penalty and the maximum attention shift of an attention RNN decoder's beam search."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.search.attention_rnn import DecoderScorer, DecoderScorerState

_COVERAGE_THRESHOLD = 0.5  # a frame's cumulative attention weight is penalized above this value
_SHIFT_PENALTY = 1000.0  # finite, so that there is a hypothesis even if every beam exceeds `max_shift`


class _PenaltyState(NamedTuple):
    scorer_state: DecoderScorerState
    coverage: Tensor  # (batch, beam, frames), the attention weights summed over all steps
    step_count: Tensor  # ()


@dataclass(frozen=True)
class AttentionPenaltyScorer:
    """The decoder's log scores times `weight`, minus penalties that are equal for all next tokens of a beam.

    The coverage penalty is for attending to the same frames repeatedly. The shift penalty is for an attention peak that
    moves by more than `max_shift` encoder frames in one step.
    """

    decoder_scorer: DecoderScorer
    weight: float
    coverage_weight: float
    max_shift: int | None

    def init_state(self, encoded: Padded, beam_size: int) -> _PenaltyState:
        scorer_state = self.decoder_scorer.init_state(encoded, beam_size)
        coverage = torch.zeros_like(_get_attention_weights(scorer_state))
        return _PenaltyState(scorer_state, coverage, encoded.lengths.new_zeros(()))

    def score_tokens(self, state: _PenaltyState, last_tokens: Tensor) -> tuple[Tensor, _PenaltyState]:
        scores, scorer_state = self.decoder_scorer.score_tokens(state.scorer_state, last_tokens)
        attention_weights = _get_attention_weights(scorer_state)
        coverage = state.coverage + attention_weights
        step_count = state.step_count + 1
        penalty = self.coverage_weight * (coverage - _COVERAGE_THRESHOLD).clamp(min=0).sum(dim=2) / step_count
        if self.max_shift is not None:
            # The shift of the first step is measured from frame 0.
            previous_peak = _get_attention_weights(state.scorer_state).argmax(dim=2) * (state.step_count > 0)
            shift = (attention_weights.argmax(dim=2) - previous_peak).abs()
            penalty += _SHIFT_PENALTY * (shift > self.max_shift)
        return self.weight * scores - penalty[..., None], _PenaltyState(scorer_state, coverage, step_count)

    def reorder_state(self, state: _PenaltyState, parents: Tensor) -> _PenaltyState:
        coverage = state.coverage.take_along_dim(parents[..., None], dim=1)
        return _PenaltyState(self.decoder_scorer.reorder_state(state.scorer_state, parents), coverage, state.step_count)

    def select_utterances(self, state: _PenaltyState, batch_indices: Tensor) -> _PenaltyState:
        scorer_state = self.decoder_scorer.select_utterances(state.scorer_state, batch_indices)
        return _PenaltyState(scorer_state, state.coverage[batch_indices], state.step_count)


def _get_attention_weights(scorer_state: DecoderScorerState) -> Tensor:
    """Return the attention weights of the last step, of shape (batch, beam, frames)."""
    return scorer_state[0].weights
