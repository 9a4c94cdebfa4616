"""CTC prefix scoring (Graves, 2008): the probability that the transcript begins with a prefix.

The usual recursion over frames is a cumulative sum here, and all next tokens are scored in one matrix product. No
tensor of shape (beam, frames, vocabulary) is allocated, so no candidate has to be pruned.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.tokenizer.base import END


class _Emissions(NamedTuple):
    log_probabilities: Tensor  # (batch, vocabulary, frames); the blank has the end token's index
    probabilities: Tensor  # the same, with zeros on padding
    lengths: Tensor


class _Prefixes(NamedTuple):
    """The forward variables (batch, beam, 1 + frames): the log-probability that the first t frames emit the prefix."""

    nonblank_alphas: Tensor  # over the alignments that end in a token
    blank_alphas: Tensor  # over those that end in a blank
    last_tokens: Tensor  # (batch, beam)


_State = tuple[_Emissions, _Prefixes | None]


@dataclass(frozen=True)
class CTCScorer:
    """Scores a token by the CTC probability of the extended prefix, divided by that of the prefix."""

    head: nn.Module

    def init_state(self, encoded: Padded, beam_size: int) -> _State:
        # In float64, because the cumulative sums reach thousands, and their differences have to stay exact.
        log_probabilities = self.head(encoded.data).double().log_softmax(dim=-1).mT.contiguous()
        probabilities = log_probabilities.exp() * encoded.compute_mask()[:, None]
        return _Emissions(log_probabilities, probabilities, encoded.lengths), None

    def score_tokens(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        emissions, prefixes = state
        if prefixes:
            prefixes = _extend_prefixes(emissions, prefixes, last_tokens)
        else:
            prefixes = _init_prefixes(emissions, last_tokens)
        alphas = torch.logaddexp(prefixes.nonblank_alphas, prefixes.blank_alphas)
        lengths = emissions.lengths[:, None, None]
        alphas = alphas.masked_fill(torch.arange(alphas.shape[2], device=alphas.device) > lengths, -torch.inf)
        log_scale = alphas.amax(dim=2, keepdim=True)
        probabilities = (alphas - log_scale)[..., :-1].exp() @ emissions.probabilities.mT
        # A token can be repeated only after a blank.
        blank_probabilities = (prefixes.blank_alphas - log_scale)[..., :-1].clamp(max=0).exp()
        repeat_probabilities = blank_probabilities * _select_tokens(emissions.probabilities, last_tokens)
        probabilities.scatter_(2, last_tokens[..., None], repeat_probabilities.sum(dim=2, keepdim=True))
        probabilities[..., END] = (alphas.take_along_dim(lengths, dim=2) - log_scale)[..., 0].exp()
        # The extensions' probabilities sum to that of the prefix. A prefix of probability 0 gives NaN.
        scores = (probabilities / probabilities.sum(dim=2, keepdim=True)).nan_to_num(0).log()
        return scores.float(), (emissions, prefixes)

    def reorder_state(self, state: _State, parents: Tensor) -> _State:
        emissions, prefixes = state
        batch_indices = torch.arange(len(parents), device=parents.device)[:, None]
        if prefixes:
            prefixes = _Prefixes(*(tensor[batch_indices, parents] for tensor in prefixes))
        return emissions, prefixes

    def select_utterances(self, state: _State, batch_indices: Tensor) -> _State:
        emissions, prefixes = state
        emissions = _Emissions(*(tensor[batch_indices] for tensor in emissions))
        if prefixes:
            prefixes = _Prefixes(*(tensor[batch_indices] for tensor in prefixes))
        return emissions, prefixes


def find_best_paths(logits: Padded) -> list[tuple[list[int], float]]:
    """Return each utterance's tokens by greedy CTC decoding, and the log-probability of their one alignment."""
    paths, total_scores = compute_best_paths(logits)
    return [(path[path != END].tolist(), score) for path, score in zip(paths, total_scores.tolist(), strict=True)]


def compute_best_paths(logits: Padded) -> tuple[Tensor, Tensor]:
    """Return the token that each frame starts (batch, frames), or else END, and each path's log-probability."""
    frame_scores, frame_tokens = logits.data.float().log_softmax(dim=-1).max(dim=-1)
    mask = logits.compute_mask()
    is_start = mask & (frame_tokens != functional.pad(frame_tokens, (1, 0), value=END)[:, :-1])
    return frame_tokens.where(is_start, END), (frame_scores * mask).sum(dim=1)


def _init_prefixes(emissions: _Emissions, end_tokens: Tensor) -> _Prefixes:
    """Return the empty prefix for each of `end_tokens` (batch, beam). Its only alignment is all blanks."""
    blank_alphas = functional.pad(_select_tokens(emissions.log_probabilities, end_tokens).cumsum(dim=2), (1, 0))
    return _Prefixes(torch.full_like(blank_alphas, -torch.inf), blank_alphas, end_tokens)


def _extend_prefixes(emissions: _Emissions, prefixes: _Prefixes, tokens: Tensor) -> _Prefixes:
    is_repeat = (tokens == prefixes.last_tokens)[..., None]
    entry_scores = torch.logaddexp(prefixes.blank_alphas, prefixes.nonblank_alphas.masked_fill(is_repeat, -torch.inf))
    nonblank_alphas = _compute_alphas(entry_scores, _select_tokens(emissions.log_probabilities, tokens))
    blank_alphas = _compute_alphas(nonblank_alphas, emissions.log_probabilities[:, END, None])
    return _Prefixes(nonblank_alphas, blank_alphas, tokens)


def _compute_alphas(entry_scores: Tensor, emission_scores: Tensor) -> Tensor:
    """Return the solution of alpha[t + 1] = (alpha[t] + entry[t]) * emission[t] and alpha[0] = 0, in the log domain."""
    sums = emission_scores.cumsum(dim=2)
    alphas = (entry_scores[..., :-1] - (sums - emission_scores)).logcumsumexp(dim=2) + sums
    return functional.pad(alphas, (1, 0), value=-torch.inf)


def _select_tokens(values: Tensor, tokens: Tensor) -> Tensor:
    """Map `values` (batch, vocabulary, frames) and `tokens` (batch, beam) to (batch, beam, frames)."""
    return values[torch.arange(len(tokens), device=tokens.device)[:, None], tokens]
