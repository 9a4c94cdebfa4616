"""Greedy search, for validation. It has no settings, so no change to the beam search can cause a retraining."""

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.search.scorers import Scorer, get_sync_interval
from voxrepro.tokenizer.base import END


def run_greedy_search[State](scorer: Scorer[State], encoded: Padded, max_lengths: Tensor) -> list[list[int]]:
    """Return each utterance's tokens, without the end token, after at most `max_lengths` (batch,) steps."""
    state = scorer.init_state(encoded, beam_size=1)
    sync_interval = get_sync_interval(encoded.data.device)
    last_step = int(max_lengths.max())
    tokens = torch.full_like(max_lengths, END)
    is_finished = max_lengths < 0
    step_tokens = []
    for step in range(1, last_step + 1):
        scores, state = scorer.score_tokens(state, tokens[:, None])
        tokens = scores[:, 0].argmax(dim=-1).masked_fill(is_finished, END)
        step_tokens.append(tokens)
        is_finished |= (tokens == END) | (step >= max_lengths)
        if step % sync_interval == 0 and is_finished.all():
            break
    sequences = torch.stack(step_tokens, dim=1).tolist()
    return [[token for token in sequence if token != END] for sequence in sequences]
