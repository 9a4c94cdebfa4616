"""The beam search, against exhaustive search, greedy search and the models' own losses."""

import itertools
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from tests.utils.ctc_reference import compute_ctc_log_likelihood
from tests.utils.factories import build_untrained_model, run_beam_search
from voxrepro.inference.beam_search import SearchConfig
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.decoders.tagger import TaggerConfig
from voxrepro.runtime.results import Hypothesis
from voxrepro.search.ctc import CTCScorer
from voxrepro.search.greedy_search import run_greedy_search
from voxrepro.search.scorers import build_scorer
from voxrepro.search.tagger import TaggerScorer
from voxrepro.tokenizer.base import END

SEEDS = st.integers(0, 10_000)


class TrigramScorer:
    """A stateful scorer. Each utterance's encoder output is a table of log scores, indexed by the last two tokens."""

    def init_state(self, encoded, beam_size):
        return encoded.data, torch.full((len(encoded.data), beam_size), END)

    def score_tokens(self, state, last_tokens):
        tables, penultimate_tokens = state
        return tables[torch.arange(len(tables))[:, None], penultimate_tokens, last_tokens], (tables, last_tokens)

    def reorder_state(self, state, parents):
        tables, penultimate_tokens = state
        return tables, penultimate_tokens.gather(1, parents)

    def select_utterances(self, state, batch_indices):
        return tuple(tensor[batch_indices] for tensor in state)


def generate_trigram_tables(seed, batch_size):
    logits = 2 * torch.randn(batch_size, 3, 3, 3, generator=torch.Generator().manual_seed(seed))
    return Padded(logits.log_softmax(dim=-1), torch.ones(batch_size))


def list_token_sequences(max_token_count):
    """Return every sequence of tokens 1 and 2 with a length of at most `max_token_count`."""
    return [
        list(tokens) for length in range(max_token_count + 1) for tokens in itertools.product([1, 2], repeat=length)
    ]


def rank_exhaustively(table, max_length, length_normalize):
    """Return every token sequence that ends within `max_length` steps, best first."""

    def compute_ranking_score(tokens):
        path = [END, END, *tokens, END]
        total_score = sum(float(table[trigram]) for trigram in zip(path, path[1:], path[2:], strict=False))
        return total_score / (len(tokens) + 1) if length_normalize else total_score

    return sorted(list_token_sequences(max_length - 1), key=compute_ranking_score, reverse=True)


def find_best_hypotheses(scorer, encoded, max_lengths, config):
    return [hypothesis for [hypothesis] in run_beam_search(scorer, encoded, max_lengths, config)]


def search_constant_distribution(probabilities, max_length, **settings):
    """Return the best hypothesis if every step has the same `probabilities`, of which the first is the end token's."""
    encoded = Padded(torch.tensor(probabilities).log().expand(1, 3, 3, 3), torch.ones(1))
    return find_best_hypotheses(TrigramScorer(), encoded, torch.tensor([max_length]), SearchConfig(**settings))[0]


@given(SEEDS, st.lists(st.integers(1, 5), min_size=1, max_size=4), st.booleans(), st.integers(1, 3))
def test_wide_beam_equals_exhaustive_search(seed, max_lengths, length_normalize, nbest):
    encoded = generate_trigram_tables(seed, len(max_lengths))
    config = SearchConfig(beam=64, length_normalize=length_normalize, stop_early=False)
    nbest_lists = run_beam_search(TrigramScorer(), encoded, torch.tensor(max_lengths), config, nbest)
    for hypotheses, table, max_length in zip(nbest_lists, encoded.data, max_lengths, strict=True):
        expected = rank_exhaustively(table, max_length, length_normalize)[:nbest]
        assert [hypothesis.tokens for hypothesis in hypotheses] == expected


@given(SEEDS, st.lists(st.integers(1, 20), min_size=1, max_size=5), st.sampled_from([None, 1.1]))
def test_search_results_are_independent_of_sync_interval(seed, max_lengths, end_threshold):
    arguments = (TrigramScorer(), generate_trigram_tables(seed, len(max_lengths)), torch.tensor(max_lengths))
    config = SearchConfig(end_threshold=end_threshold)

    def run_both_searches(sync_interval):
        with pytest.MonkeyPatch.context() as patch:
            for module in ("voxrepro.inference.beam_search", "voxrepro.search.greedy_search"):
                patch.setattr(f"{module}.get_sync_interval", lambda _: sync_interval)
            return run_greedy_search(*arguments), run_beam_search(*arguments, config, 2)

    assert run_both_searches(sync_interval=8) == run_both_searches(sync_interval=1)


@given(SEEDS, st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_beam_size_one_equals_greedy_search(seed, max_lengths):
    arguments = (TrigramScorer(), generate_trigram_tables(seed, len(max_lengths)), torch.tensor(max_lengths))
    hypotheses = find_best_hypotheses(*arguments, SearchConfig(beam=1))
    assert [hypothesis.tokens for hypothesis in hypotheses] == run_greedy_search(*arguments)


@given(SEEDS, st.lists(st.integers(1, 20), min_size=2, max_size=5), st.integers(1, 5), st.sampled_from([None, 1.5]))
def test_batched_search_equals_unbatched_search(seed, max_lengths, beam_size, end_threshold):
    encoded = generate_trigram_tables(seed, len(max_lengths))
    max_lengths = torch.tensor(max_lengths)
    config = SearchConfig(beam=beam_size, end_threshold=end_threshold)
    for index, hypothesis in enumerate(find_best_hypotheses(TrigramScorer(), encoded, max_lengths, config)):
        unbatched = Padded(encoded.data[[index]], encoded.lengths[[index]])
        assert find_best_hypotheses(TrigramScorer(), unbatched, max_lengths[[index]], config) == [hypothesis]


def test_end_token_with_probability_one_passes_end_threshold():
    hypothesis = search_constant_distribution([1.0, 0, 0], max_length=5, end_threshold=1.5)
    assert hypothesis == Hypothesis(tokens=[], log_score=0, capped=False)


def test_end_token_below_end_threshold_gives_capped_hypothesis_of_max_length():
    assert not search_constant_distribution([0.2, 0.7, 0.1], max_length=4).capped
    hypothesis = search_constant_distribution([0.2, 0.7, 0.1], max_length=4, end_threshold=1.5)
    assert hypothesis.capped
    assert hypothesis.tokens == [1, 1, 1, 1]


@pytest.mark.parametrize("beam_size", [1, 4, 80])
@torch.no_grad()
def test_hypotheses_follow_grammar_and_scores_equal_model_likelihood(encoders, beam_size):
    model, tokenizer = build_untrained_model(encoders / "whisper")
    model.decoder.output.bias[END] -= 1  # so that hypotheses have several tokens
    model.decoder.output.weight *= 5
    encoded = pad_sequences([5 * torch.randn(frame_count, 24) for frame_count in (1, 30, 7, 12)])
    max_lengths = model.compute_max_lengths(encoded, 0.5)
    assert max_lengths.tolist() == [7, 21, 10, 12]
    scorer = build_scorer(model, tokenizer, 0)
    hypotheses = find_best_hypotheses(scorer, encoded, max_lengths, SearchConfig(beam=beam_size))
    for hypothesis, frames, max_length in zip(hypotheses, encoded.unpad_sequences(), max_lengths, strict=True):
        # i is an intent, s a slot type, and p a piece.
        token_types = "".join({1: "i", 2: "i", 3: "s"}.get(token, "p") for token in hypothesis.tokens)
        if hypothesis.capped:
            target = hypothesis.tokens
            assert re.fullmatch("i(sp+)*s?", token_types)
            assert len(target) == max_length
        else:
            target = [*hypothesis.tokens, END]
            assert re.fullmatch("i(sp+)*", token_types)
            assert len(target) <= max_length
        loss = model.compute_losses(pad_sequences([frames]), pad_sequences([torch.tensor(target)]))
        assert hypothesis.log_score == pytest.approx(-float(loss) / len(target), abs=1e-4)


@given(SEEDS, st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_wide_beam_finds_most_probable_ctc_transcript(seed, frame_counts):
    generator = torch.Generator().manual_seed(seed)
    encoded = pad_sequences([2 * torch.randn(frame_count, 3, generator=generator) for frame_count in frame_counts])
    config = SearchConfig(beam=64, length_normalize=False)
    hypotheses = find_best_hypotheses(CTCScorer(torch.nn.Identity()), encoded, encoded.lengths + 1, config)
    for hypothesis, logits in zip(hypotheses, encoded.unpad_sequences(), strict=True):
        expected = max(list_token_sequences(len(logits)), key=lambda tokens: compute_ctc_log_likelihood(logits, tokens))
        assert hypothesis.tokens == expected


@given(SEEDS)
@torch.no_grad()
def test_wide_beam_finds_most_probable_intent_and_one_tag_per_word(seed):
    torch.manual_seed(seed)
    tagger = TaggerConfig(kind="tagger").build_module(4, 3)
    for transition_table in (tagger.after_token, tagger.under_intent):
        transition_table.normal_(std=0.5)
    encoded = pad_sequences([3 * torch.randn(word_count, 4) for word_count in (3, 1)])
    hypotheses = find_best_hypotheses(TaggerScorer(tagger), encoded, encoded.lengths + 2, SearchConfig(beam=16))
    for hypothesis, word_frames in zip(hypotheses, encoded.unpad_sequences(), strict=True):
        paths = torch.tensor([[END, *tokens] for tokens in itertools.product([1, 2], repeat=1 + len(word_frames))])
        scores = tagger(pad_sequences([word_frames] * len(paths)), paths)[:, :-1].log_softmax(dim=-1)
        best_index = scores.take_along_dim(paths[:, 1:, None], dim=2).sum(dim=(1, 2)).argmax()
        assert hypothesis.tokens == paths[best_index, 1:].tolist()
        assert not hypothesis.capped


def test_ctc_search_allocates_no_tensor_larger_than_frames_by_vocab():
    tensor_sizes = []

    class TensorSizeRecorder(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if isinstance(result, torch.Tensor):
                tensor_sizes.append(result.numel())
            return result

    encoded = pad_sequences([torch.randn(100, 200)])
    with TensorSizeRecorder():
        run_beam_search(CTCScorer(torch.nn.Identity()), encoded, torch.tensor([3]), SearchConfig(beam=40))
    assert max(tensor_sizes) == 100 * 200
