"""The transducer's scorer, against torchaudio's transducer loss."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.factories import run_beam_search
from voxrepro.inference.beam_search import SearchConfig
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.decoders.transducer import TransducerConfig
from voxrepro.search.transducer import TransducerScorer
from voxrepro.tokenizer.base import END

SEEDS = st.integers(0, 10_000)


def build_random_transducer(seed):
    torch.manual_seed(seed)
    config = TransducerConfig(kind="transducer", hidden=4, embedding=4, joint=8)
    transducer = config.build_module(encoder_size=4, vocab_size=3).eval()
    transducer.output.weight *= 5
    return transducer


def compute_log_likelihoods(transducer, frames, transcripts):
    targets = pad_sequences([torch.tensor([*tokens, END]) for tokens in transcripts])
    return -transducer.compute_losses(pad_sequences([frames] * len(transcripts)), targets)


@given(seed=SEEDS, tokens=st.lists(st.integers(1, 2), max_size=12), frame_count=st.sampled_from([1, 9, 300]))
@torch.no_grad()
def test_prefix_scores_sum_to_the_log_likelihood(seed, tokens, frame_count):
    transducer = build_random_transducer(seed)
    encoded = Padded(torch.randn(1, frame_count + 5, 4), torch.tensor([frame_count]))
    scorer = TransducerScorer(transducer)
    state = scorer.init_state(encoded, beam_size=1)
    total_score = 0
    for last_token, token in itertools.pairwise([END, *tokens, END]):
        scores, state = scorer.score_tokens(state, torch.tensor([[last_token]]))
        total_score += float(scores[0, 0, token])
    expected = float(compute_log_likelihoods(transducer, encoded.data[0, :frame_count], [tokens]))
    assert total_score == pytest.approx(expected, rel=1e-4, abs=1e-4)


@given(seed=SEEDS, sizes=st.lists(st.tuples(st.integers(1, 9), st.integers(2, 5)), min_size=1, max_size=3))
@torch.no_grad()
def test_wide_beam_search_matches_exhaustive_search(seed, sizes):
    transducer = build_random_transducer(seed)
    frame_counts, max_lengths = zip(*sizes, strict=True)
    encoded = pad_sequences([2 * torch.randn(frame_count, 4) for frame_count in frame_counts])
    config = SearchConfig(beam=64, length_normalize=False)
    nbest_lists = run_beam_search(TransducerScorer(transducer), encoded, torch.tensor(max_lengths), config, nbest=2)
    for hypotheses, frames, max_length in zip(nbest_lists, encoded.unpad_sequences(), max_lengths, strict=True):
        transcripts = [
            list(tokens) for length in range(max_length) for tokens in itertools.product([1, 2], repeat=length)
        ]
        best_indices = compute_log_likelihoods(transducer, frames, transcripts).topk(2).indices
        assert [hypothesis.tokens for hypothesis in hypotheses] == [transcripts[index] for index in best_indices]
