"""The Transformer's scorer, against its training loss."""

import pytest
import torch

from tests.utils.factories import build_untrained_model, run_beam_search
from voxrepro.inference.beam_search import SearchConfig
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.search.scorers import build_scorer
from voxrepro.tokenizer.base import END


@pytest.mark.parametrize("beam_size", [1, 5])
@torch.no_grad()
def test_scores_with_the_kv_cache_match_teacher_forced_likelihoods(encoders, beam_size):
    decoder_settings = {"kind": "transformer", "layers": 2, "hidden": 32, "heads": 2, "feed_forward": 32}
    settings = {"normalize": None, "encoder": None, "decoder": decoder_settings}
    model, tokenizer = build_untrained_model(encoders / "whisper", settings)
    model.decoder.output.weight *= 5
    model.decoder.output.bias[END] -= 9
    encoded = pad_sequences([5 * torch.randn(frame_count, 32) for frame_count in (1, 30, 7, 12)])
    scorer = build_scorer(model, tokenizer, ctc_weight=0)
    max_lengths = model.compute_max_lengths(encoded, tokens_a_frame=0.5)
    config = SearchConfig(beam=beam_size, end_threshold=1)
    nbest_lists = run_beam_search(scorer, encoded, max_lengths, config, nbest=beam_size)
    assert len({hypotheses[0].step_count for hypotheses in nbest_lists}) > 1  # so some utterances left the batch early
    for hypotheses, frames in zip(nbest_lists, encoded.unpad_sequences(), strict=True):
        for hypothesis in hypotheses:
            target = torch.tensor(hypothesis.tokens if hypothesis.capped else [*hypothesis.tokens, END])
            loss = model.compute_losses(pad_sequences([frames]), pad_sequences([target]))
            assert hypothesis.log_score == pytest.approx(-float(loss) / len(target), abs=1e-4)
