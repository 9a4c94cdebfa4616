"""The CTC prefix scorer, against torch's CTC loss."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.ctc_reference import compute_ctc_log_likelihood
from voxrepro.nn.core.padded import Padded
from voxrepro.search.ctc import CTCScorer
from voxrepro.tokenizer.base import END


@given(
    st.integers(0, 10_000),
    st.lists(st.integers(1, 3), max_size=12),
    st.sampled_from([(1, 1), (9, 8), (30, 8), (300, 1)]),
)
def test_prefix_scores_sum_to_ctc_log_likelihood(seed, tokens, frame_count_and_scale):
    frame_count, logit_scale = frame_count_and_scale
    padded_logits = logit_scale * torch.randn(frame_count + 5, 4, generator=torch.Generator().manual_seed(seed))
    scorer = CTCScorer(torch.nn.Identity())
    state = scorer.init_state(Padded(padded_logits[None], torch.tensor([frame_count])), beam_size=1)
    total_score = 0
    for last_token, token in itertools.pairwise([END, *tokens, END]):
        scores, state = scorer.score_tokens(state, torch.tensor([[last_token]]))
        total_score += float(scores[0, 0, token])
    expected = compute_ctc_log_likelihood(padded_logits[:frame_count], tokens)
    assert total_score == pytest.approx(expected, rel=1e-5, abs=1e-4)
