"""Batched beam search. An utterance's hypotheses never depend on the other utterances in its batch."""

from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from voxrepro.config.base import Config
from voxrepro.nn.core.cuda_graphs import GraphCache
from voxrepro.nn.core.padded import Padded
from voxrepro.runtime.recognizer import build_nbest_list
from voxrepro.runtime.results import Hypothesis
from voxrepro.search.scorers import Scorer, get_sync_interval
from voxrepro.tokenizer.base import END

_CAPACITY_INCREMENT = 64  # tokens
_MAX_REPLAYED_BEAM_COUNT = 2048  # per batch; a larger batch saturates a GPU without CUDA graphs
_MIN_REPLAYED_FRAME_COUNT = 32  # shorter batches are padded to this length, and so share a graph


class SearchConfig(Config):
    """The settings of the beam search that apply to any scorer."""

    beam: int = Field(default=4, ge=1, le=1000)
    length_normalize: bool = True
    # The end token is allowed only if its log score is at least this factor times that of the best token.
    end_threshold: float | None = Field(default=None, ge=1)
    stop_early: bool = True  # stop once no active prefix ranks above the best finished hypothesis


class BeamState(NamedTuple):
    """The state of the search. Its shapes are constant from step to step, so that a CUDA graph can replay the steps.

    A ranking score is a total log score, divided by the number of steps if `length_normalize` is set.
    """

    batch_indices: Tensor  # (batch,), each utterance's index in the caller's batch
    max_lengths: Tensor  # (batch,)
    step_counts: Tensor  # (batch,), all equal
    last_tokens: Tensor  # (batch, beam)
    prefixes: Tensor  # (batch, beam, capacity), padded with the end token
    total_scores: Tensor  # (batch, beam), -inf for an inactive beam
    nbest_tokens: Tensor  # (batch, nbest, capacity), the best finished hypotheses
    nbest_total_scores: Tensor  # (batch, nbest)
    nbest_ranking_scores: Tensor  # (batch, nbest), in descending order; -inf for an empty entry
    is_capped: Tensor  # (batch,), no prefix had ended at the maximum length

    @classmethod
    def create_empty(
        cls, max_lengths: Tensor, beam_size: int, nbest: int, capacity: int = _CAPACITY_INCREMENT
    ) -> "BeamState":
        """Return the state before the first step, in which only the first beam of each utterance is active."""
        batch_size = len(max_lengths)
        total_scores = torch.full((batch_size, beam_size), -torch.inf, device=max_lengths.device)
        nbest_scores = torch.full((batch_size, nbest), -torch.inf, device=max_lengths.device)
        total_scores[:, 0].zero_()
        prefixes = max_lengths.new_full((batch_size, beam_size, capacity), END)
        nbest_tokens = max_lengths.new_full((batch_size, nbest, capacity), END)
        return cls(
            batch_indices=torch.arange(batch_size, device=max_lengths.device),
            max_lengths=max_lengths,
            step_counts=torch.zeros_like(max_lengths),
            last_tokens=prefixes[..., 0],
            prefixes=prefixes,
            total_scores=total_scores,
            nbest_tokens=nbest_tokens,
            nbest_total_scores=nbest_scores,
            nbest_ranking_scores=nbest_scores,
            is_capped=max_lengths < 0,  # all false
        )

    def expand_capacity(self, token_count: int = _CAPACITY_INCREMENT) -> "BeamState":
        return self._replace(
            prefixes=functional.pad(self.prefixes, (0, token_count), value=END),
            nbest_tokens=functional.pad(self.nbest_tokens, (0, token_count), value=END),
        )

    def extend_prefixes(self, scores: Tensor) -> tuple["BeamState", Tensor]:
        """Return the best one-token extensions by `scores` (batch, beam, vocab), and their parents (batch, beam)."""
        _, beam_size, vocab_size = scores.shape
        total_scores, flat_indices = (self.total_scores[..., None] + scores).flatten(1).topk(beam_size)
        parents = flat_indices // vocab_size
        tokens = flat_indices % vocab_size
        prefixes = self.prefixes.gather(1, parents[..., None].expand_as(self.prefixes))
        prefixes.scatter_(2, self.step_counts[:, None, None].expand(-1, beam_size, 1), tokens[..., None])
        extended = self._replace(
            step_counts=self.step_counts + 1, last_tokens=tokens, prefixes=prefixes, total_scores=total_scores
        )
        return extended, parents

    def collect_finished(self, config: SearchConfig) -> "BeamState":
        """Move the prefixes that ended in this step to the n-best list, and deactivate each completed utterance.

        An utterance is complete at its maximum length, or when no active prefix can enter its n-best list.
        """
        has_ended = (self.last_tokens == END) & (self.total_scores > -torch.inf)
        is_at_max_length = self.step_counts >= self.max_lengths
        is_truncated = is_at_max_length & ~has_ended.any(dim=1) & self.nbest_ranking_scores[:, 0].isneginf()
        finished_scores = torch.where(has_ended | is_truncated[:, None], self.total_scores, -torch.inf)
        ranking_scores = finished_scores / self.step_counts[:, None] if config.length_normalize else finished_scores
        ranking_scores = torch.cat([self.nbest_ranking_scores, ranking_scores], dim=1)
        ranking_scores, order = ranking_scores.sort(descending=True, stable=True)
        nbest = self.nbest_tokens.shape[1]
        nbest_ranking_scores = ranking_scores[:, :nbest]
        nbest_indices = order[:, :nbest]
        nbest_total_scores = torch.cat([self.nbest_total_scores, finished_scores], dim=1).gather(1, nbest_indices)
        candidate_tokens = torch.cat([self.nbest_tokens, self.prefixes], dim=1)
        nbest_tokens = candidate_tokens.gather(1, nbest_indices[..., None].expand_as(self.nbest_tokens))

        # A total score never increases, so dividing by the maximum length gives an upper bound on the ranking score.
        # `stop_early` divides by the current length instead, which is a heuristic.
        active_scores = self.total_scores.masked_fill(has_ended, -torch.inf)
        upper_bounds = active_scores.amax(dim=1)
        if config.length_normalize:
            upper_bounds = upper_bounds / (self.step_counts if config.stop_early else self.max_lengths)
        is_complete = is_at_max_length | (upper_bounds <= nbest_ranking_scores[:, -1])
        active_scores.masked_fill_(is_complete[:, None], -torch.inf)
        return self._replace(
            total_scores=active_scores,
            nbest_tokens=nbest_tokens,
            nbest_total_scores=nbest_total_scores,
            nbest_ranking_scores=nbest_ranking_scores,
            is_capped=self.is_capped | is_truncated,
        )

    def select_utterances(self, selection: Tensor) -> "BeamState":
        """`selection` is a boolean mask of shape (batch,), or indices into the current batch."""
        return BeamState(*(field[selection] for field in self))

    def extract_hypotheses(self) -> dict[int, list[Hypothesis]]:
        """Return each utterance's n-best list, by its index in the caller's batch. It has at least one entry."""
        fields = (self.batch_indices, self.nbest_tokens, self.nbest_total_scores, self.is_capped)
        rows = zip(*(field.tolist() for field in fields), strict=True)
        return {
            batch_index: build_nbest_list(sequences, total_scores, is_capped)
            for batch_index, sequences, total_scores, is_capped in rows
        }


class BeamSearch:
    """A beam search over one scorer. It caches the CUDA graphs of its steps across batches."""

    def __init__(self, scorer: Scorer[Any], config: SearchConfig, device: torch.device) -> None:
        self._scorer = scorer
        self._config = config
        self._sync_interval = get_sync_interval(device)
        self._run_steps_eagerly = partial(run_search_steps, scorer, config, self._sync_interval)
        self.graphs = GraphCache(self._run_steps_eagerly, device)

    def find_hypotheses(self, encoded: Padded, max_lengths: Tensor, nbest: int = 1) -> list[list[Hypothesis]]:
        """Return 1 to `nbest` hypotheses for each utterance, best first, after at most `max_lengths` (batch,) steps."""
        utterance_count = len(max_lengths)
        beam_size = max(self._config.beam, nbest)
        is_replayed = self.graphs.is_enabled and utterance_count * beam_size <= _MAX_REPLAYED_BEAM_COUNT
        if is_replayed:
            batch_size = _compute_padded_size(utterance_count)
            frame_count = _compute_padded_size(max(encoded.data.shape[1], _MIN_REPLAYED_FRAME_COUNT))
            encoded = encoded.pad_to_shape(batch_size, frame_count, 1)
            max_lengths = functional.pad(max_lengths, (0, batch_size - utterance_count), value=1)
        run_steps = self.graphs if is_replayed else self._run_steps_eagerly
        beams = BeamState.create_empty(max_lengths, beam_size, nbest)
        scorer_state = self._scorer.init_state(encoded, beam_size)
        nbest_lists: dict[int, list[Hypothesis]] = {}
        for step_count in count(self._sync_interval, self._sync_interval):
            if step_count > beams.prefixes.shape[2]:
                beams = beams.expand_capacity()
            beams, scorer_state, is_active = run_steps(beams, scorer_state)
            active_flags = is_active.tolist()
            if not any(active_flags):
                break
            # A replayed search keeps its completed utterances, since a smaller batch would need another graph.
            if not (is_replayed or all(active_flags)):
                nbest_lists |= beams.select_utterances(~is_active).extract_hypotheses()
                active_indices = is_active.nonzero()[:, 0]
                beams = beams.select_utterances(active_indices)
                scorer_state = self._scorer.select_utterances(scorer_state, active_indices)
        nbest_lists |= beams.extract_hypotheses()
        return [nbest_lists[batch_index] for batch_index in range(utterance_count)]


def run_search_steps[State](
    scorer: Scorer[State], config: SearchConfig, step_count: int, beams: BeamState, scorer_state: State
) -> tuple[BeamState, State, Tensor]:
    """Return both states after `step_count` steps, and a mask (batch,) of the utterances that are still active.

    A CUDA graph captures this function, and the ONNX export traces it, so it must not synchronize with the host.
    """
    for _ in range(step_count):
        scores, scorer_state = scorer.score_tokens(scorer_state, beams.last_tokens)
        beams, parents = beams.extend_prefixes(_apply_end_threshold(scores, config.end_threshold))
        scorer_state = scorer.reorder_state(scorer_state, parents)
        beams = beams.collect_finished(config)
    return beams, scorer_state, (beams.total_scores > -torch.inf).any(dim=1)


def _apply_end_threshold(scores: Tensor, threshold: float | None) -> Tensor:
    """Return `scores` (batch, beam, vocab) with -inf for each end token below `threshold` times the best log score."""
    if threshold is None:
        return scores
    is_below_threshold = scores[..., END] < threshold * scores.amax(dim=-1)
    scores = scores.clone()
    scores[..., END].masked_fill_(is_below_threshold, -torch.inf)
    return scores


def _compute_padded_size(size: int) -> int:
    """Return the next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, so that few distinct shapes need a graph."""
    unit = 1 << max(size.bit_length() - 2, 0)
    return -(-size // unit) * unit
