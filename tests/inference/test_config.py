"""The scorer of a DecodeConfig with joint CTC, shallow fusion and attention penalties, against a direct computation."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils.ctc_reference import compute_ctc_log_likelihood
from tests.utils.factories import run_beam_search
from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer

TOKENIZER = PhoneTokenizer(symbols=["a", "b"])
DECODER_SETTINGS = {
    "kind": "gru",
    "layers": 1,
    "hidden": 6,
    "embedding": 4,
    "attention": {"kind": "location", "size": 5, "reach": 2},
}


def build_random_models(seed):
    """Return a speech model and a language model. Their weights are scaled up, so that their scores are not uniform."""
    torch.manual_seed(seed)
    config = ModelConfig(normalize=None, encoder=None, decoder=DECODER_SETTINGS, ctc_weight=0.5)
    frontend = Frontend(FrontendSpec(network=FbankConfig(mels=4), frozen_steps=1))
    model = SpeechModel(config, frontend, len(TOKENIZER), LengthStats(target=1))
    language_model = LanguageModel(LanguageModelConfig(layers=2, hidden=5, embedding=3), len(TOKENIZER))
    for parameter in (*model.parameters(), *language_model.parameters()):
        parameter.data *= 3
    return model.eval().requires_grad_(False), language_model.eval().requires_grad_(False)


def compute_total_score(model, language_model, frames, tokens, config):
    """Return the total log score of `tokens` by teacher forcing, without any of the search's scorers."""
    target = [*tokens, END]
    memory = model.decoder.attention.precompute_memory(pad_sequences([frames]))
    state = model.decoder.init_state(memory, 1)
    coverage = 0
    previous_peak = 0
    score = 0
    for step_count, (last_token, token) in enumerate(itertools.pairwise([END, *target]), start=1):
        state = model.decoder.advance_state(model.decoder.embedding(torch.tensor([[last_token]])), state, memory)
        logits = model.decoder.compute_logits(state.top_hidden, state.context)[0, 0] / config.temperature
        score += (1 - config.ctc_weight) * logits.log_softmax(dim=0)[token]
        coverage = coverage + state.weights
        score -= config.coverage_weight * (coverage.clamp(min=0.5).sum() - 0.5 * len(frames)) / step_count
        peak = state.weights.argmax()
        if abs(peak - previous_peak) > config.max_attention_shift:
            score -= 1000
        previous_peak = peak
    score -= config.lm_weight * language_model(None, pad_sequences([torch.tensor(target)]))[0]
    return float(score) + config.ctc_weight * compute_ctc_log_likelihood(model.ctc(frames), tokens)


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_wide_beam_with_every_scorer_equals_exhaustive_search(seed):
    model, language_model = build_random_models(seed)
    scorer_settings = {"ctc_weight": 0.3, "lm_weight": 0.4, "coverage_weight": 1.8, "max_attention_shift": 3}
    config = DecodeConfig(beam=32, temperature=1.25, stop_early=False, **scorer_settings)
    encoded = pad_sequences([torch.randn(frame_count, 4) for frame_count in (7, 2, 5)])
    scorer = config.build_search_scorer(ModelBundle(model, TOKENIZER), language_model)
    nbest_lists = run_beam_search(scorer, encoded, torch.tensor([4, 3, 4]), config)
    for [hypothesis], frames in zip(nbest_lists, encoded.unpad_sequences(), strict=True):
        lengths = range(min(len(frames), 3) + 1)
        candidates = [list(tokens) for length in lengths for tokens in itertools.product([1, 2], repeat=length)]
        mean_scores = [
            compute_total_score(model, language_model, frames, tokens, config) / (len(tokens) + 1)
            for tokens in candidates
        ]
        best_score = max(mean_scores)
        assert hypothesis.log_score == pytest.approx(best_score, rel=1e-4)
        assert hypothesis.tokens == candidates[mean_scores.index(best_score)]
