"""Transducer prefix scoring: the probability that the transcript begins with a prefix, over all its alignments.

The search is therefore label-synchronous, and the transducer combines with CTC, a grammar or a language model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.transducer import Transducer
from voxrepro.tokenizer.base import END


class _Frames(NamedTuple):
    encoder_output: Tensor  # (batch, 1, frames, joint), projected
    mask: Tensor  # (batch, 1, frames)
    last_indices: Tensor  # (batch, 1, 1), of each utterance's last frame


class _Prefixes(NamedTuple):
    """The hypotheses of the previous step, and the beam index among them of each current hypothesis's parent."""

    predictor_states: Tensor  # (batch, beam, hidden)
    alphas: Tensor  # (batch, beam, frames), the log-probability of reaching a frame with the prefix emitted
    log_probabilities: Tensor  # (batch, beam, frames, vocabulary), of each token at that frame
    parents: Tensor  # (batch, beam)


_State = tuple[_Frames, _Prefixes | None]


@dataclass(frozen=True)
class TransducerScorer:
    """Scores a token by the transducer's probability of the extended prefix, divided by that of the prefix."""

    transducer: Transducer
    temperature: float = 1.0

    def init_state(self, encoded: Padded, beam_size: int) -> _State:
        encoder_output = self.transducer.encoder_projection(encoded.data)
        last_indices = encoded.lengths[:, None, None] - 1
        return _Frames(encoder_output[:, None], encoded.compute_mask()[:, None], last_indices), None

    def score_tokens(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        frames, prefixes = state
        batch_size, beam_size = last_tokens.shape
        # entry_scores (batch, beam, frames) is the log-probability that the last token was emitted at each frame.
        if prefixes:
            indices = (torch.arange(batch_size, device=last_tokens.device)[:, None], prefixes.parents)
            predictor_states = prefixes.predictor_states[indices].flatten(0, 1)[None]
            entry_scores = prefixes.alphas[indices] + prefixes.log_probabilities[*indices, :, last_tokens]
        else:
            predictor_states = None
            first_frame_scores = frames.last_indices.double() * 0
            entry_scores = functional.pad(first_frame_scores, (0, frames.mask.shape[2] - 1), value=-torch.inf)
        predictor_output, predictor_states = self.transducer.run_predictor(last_tokens.reshape(-1, 1), predictor_states)
        predictor_output = predictor_output.view(batch_size, beam_size, 1, -1)
        logits = self.transducer.compute_joint_logits(frames.encoder_output, predictor_output)
        log_probabilities = (logits / self.temperature).log_softmax(dim=-1)

        # In float64, because the cumulative sums reach thousands, and their differences have to stay exact.
        blank_scores = log_probabilities[..., END].double()
        earlier_blank_sums = blank_scores.cumsum(dim=2) - blank_scores
        alphas = (entry_scores - earlier_blank_sums).logcumsumexp(dim=2) + earlier_blank_sums
        alphas = alphas.masked_fill(~frames.mask, -torch.inf)
        alphas = alphas - alphas.amax(dim=2, keepdim=True)
        scores = (alphas.exp()[:, :, None] @ log_probabilities.double().exp())[:, :, 0].log()
        scores[..., END] = (alphas + blank_scores).take_along_dim(frames.last_indices, dim=2)[..., 0]
        parents = torch.arange(beam_size, device=last_tokens.device).expand(batch_size, -1)
        prefixes = _Prefixes(predictor_states.view(batch_size, beam_size, -1), alphas, log_probabilities, parents)
        return scores.log_softmax(dim=-1).float(), (frames, prefixes)

    def reorder_state(self, state: _State, parents: Tensor) -> _State:
        frames, prefixes = state
        if prefixes:
            prefixes = prefixes._replace(parents=parents)
        return frames, prefixes

    def select_utterances(self, state: _State, batch_indices: Tensor) -> _State:
        frames, prefixes = state
        frames = _Frames(*(tensor[batch_indices] for tensor in frames))
        if prefixes:
            prefixes = _Prefixes(*(tensor[batch_indices] for tensor in prefixes))
        return frames, prefixes
