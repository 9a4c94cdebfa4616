"""Initializing a model and its frontend from a trained model."""

import pytest
import torch

from tests.utils import presets
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.corpus_fixtures import BEEP_SEMANTICS
from tests.utils.factories import TINY_MODEL, build_untrained_model, create_labeled_utterance
from voxrepro import UserError
from voxrepro.config.recipe import DataConfig
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.factory import FrontendConfig, create_frontend
from voxrepro.nn.frontends.weight_transfer import transfer_frontend_weights
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle, save_model
from voxrepro.tokenizer import TokenizerConfig, train_tokenizer
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer
from voxrepro.training.weight_transfer import transfer_model_weights

SOURCE_UTTERANCES = [
    create_labeled_utterance(
        semantics, f"light the {semantics.entities[0].filler}" if semantics.entities else "stop it"
    )
    for semantics in BEEP_SEMANTICS.values()
]
# The added intent, slot and letters sort before those of the source, and so shift their token IDs.
TARGET_UTTERANCES = [
    create_labeled_utterance(Semantics("alarm", (Entity("date", "easter"),)), "at easter at easter"),
    *SOURCE_UTTERANCES,
]
JOINT_CTC_MODEL = TINY_MODEL | {"ctc_weight": 0.5}


def build_model(settings, utterances, seed, source_directory=None):
    torch.manual_seed(seed)
    tokenizer = train_tokenizer(utterances, TokenizerConfig(settings["tokenizer"]), DataConfig(**settings["data"]))
    texts = [utterance.text for utterance in utterances]
    frontend = create_frontend(FrontendConfig(settings["frontend"]), presets.ROOT, texts)
    if source_directory:
        frontend = transfer_frontend_weights(frontend, source_directory)
    model = SpeechModel(ModelConfig(**settings["model"]), frontend, len(tokenizer), LengthStats(target=6))
    return ModelBundle(model.eval(), tokenizer)


def compute_reference_token_logits(bundle, utterance):
    model, tokenizer = bundle
    if model.frontend.takes_text:
        inputs = pad_sequences([model.frontend.tokenize_text(utterance.text)])
    else:
        inputs = pad_waveforms(generate_white_noise(0.5))
    tokens = tokenizer.encode_target(utterance)
    logits = model.decoder(model.encode_inputs(inputs), torch.tensor([[END, *tokens[:-1]]]))
    return logits[0, range(len(tokens)), tokens]


@pytest.mark.parametrize(
    ("recipe_name", "tokenizer_kind"), [("slurp_hubert", "char"), ("fsc_direct", "whole"), ("slurp_nlu", "tags")]
)
@torch.no_grad()
def test_transfer_to_a_larger_vocabulary_preserves_the_logits_of_shared_tokens(
    tmp_path, encoders, recipe_name, tokenizer_kind
):
    settings = presets.build_tiny_settings(recipe_name, "full", encoders) | {"tokenizer": {"kind": tokenizer_kind}}
    source = build_model(settings, SOURCE_UTTERANCES, seed=0)
    for weight in source.model.state_dict().values():
        weight += 0.05 * torch.randn_like(weight)
    save_model(tmp_path, source)
    target = build_model(settings, TARGET_UTTERANCES, seed=1, source_directory=tmp_path)
    assert len(target.tokenizer) > len(source.tokenizer)
    assert transfer_model_weights(target, source, "source") >= len(source.tokenizer)
    target.model.fit_statistics([pad_waveforms(generate_white_noise(1))])  # must keep the transferred statistics

    utterance = SOURCE_UTTERANCES[1]
    assert target.tokenizer.encode_target(utterance) != source.tokenizer.encode_target(utterance)
    expected = compute_reference_token_logits(source, utterance)
    torch.testing.assert_close(compute_reference_token_logits(target, utterance), expected)


def test_head_that_the_source_lacks_keeps_its_initialization(encoders):
    source = build_untrained_model(encoders / "whisper")
    source.model.decoder.output.weight.data += 1
    target = build_untrained_model(encoders / "whisper", JOINT_CTC_MODEL)
    initial_ctc_weight = target.model.ctc.weight.clone()
    transfer_model_weights(target, source, "source")
    assert torch.equal(target.model.ctc.weight, initial_ctc_weight)
    assert torch.equal(target.model.decoder.output.weight, source.model.decoder.output.weight)


@pytest.mark.parametrize(
    ("key", "value"), [("encoder", TINY_MODEL["encoder"] | {"hidden": 17}), ("normalize", "utterance")]
)
def test_architecture_mismatch_is_reported_by_its_setting(encoders, key, value):
    source = build_untrained_model(encoders / "whisper")
    target = build_untrained_model(encoders / "whisper", TINY_MODEL | {key: value})
    with pytest.raises(UserError, match=rf"model\.{key} does not match .* models/source"):
        transfer_model_weights(target, source, "models/source")


def test_frontend_mismatch_is_rejected(tmp_path, encoders):
    save_model(tmp_path, build_untrained_model(encoders / "whisper"))
    with pytest.raises(UserError, match="frontend does not match"):
        transfer_frontend_weights(build_untrained_model(encoders / "hubert").model.frontend, tmp_path)


def test_token_weights_are_matched_by_symbol_for_equal_vocabulary_sizes(encoders):
    source_model, tokenizer = build_untrained_model(encoders / "whisper", JOINT_CTC_MODEL)
    target_model, _ = build_untrained_model(encoders / "whisper", JOINT_CTC_MODEL)
    symbols = [str(index) for index in range(len(tokenizer) - 1)]
    source = ModelBundle(source_model, PhoneTokenizer(symbols=symbols))
    target = ModelBundle(target_model, PhoneTokenizer(symbols=symbols[::-1]))
    transfer_model_weights(target, source, "source")
    for name in ("ctc.weight", "decoder.output.weight", "decoder.embedding.weight"):
        assert torch.equal(target_model.state_dict()[name][1:], source_model.state_dict()[name][1:].flip(0))
