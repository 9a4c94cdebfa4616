"""Selecting the language model's weight, with a CTC head and a language model whose probabilities are constants."""

from types import SimpleNamespace

import pytest
import soundfile
import torch

from tests.utils.audio import generate_noise_burst
from voxrepro.config.model_files import LANGUAGE_MODEL_DIRECTORY
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.lm_weight_selection import select_lm_weight
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.language_model_io import save_language_model
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle, save_model
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer


@torch.no_grad()
def write_models(model_directory):
    """Write a model with one frame, in which "a" is 3 nats above "b", and a language model that favors "b" by 2."""
    tokenizer = CTCVocabularyTokenizer(symbols=["a", "b"])
    config = ModelConfig(normalize=None, encoder=None, decoder=None, ctc_weight=1)
    frontend = Frontend(FrontendSpec(network=FbankConfig(mels=4), frozen_steps=1, pool=100))
    model = SpeechModel(config, frontend, len(tokenizer), LengthStats(target=2))
    language_model = LanguageModel(LanguageModelConfig(layers=1, hidden=2, embedding=2), len(tokenizer))
    for layer, logits in ((model.ctc, [-50, 3, 0]), (language_model.output, [0, 0, 2])):
        layer.weight.zero_()
        layer.bias.copy_(torch.tensor(logits))
    save_model(model_directory, ModelBundle(model, tokenizer))
    save_language_model(model_directory / LANGUAGE_MODEL_DIRECTORY, language_model, tokenizer)


@pytest.mark.parametrize(("references", "expected_weight"), [("aab", 0), ("abb", 2), ("ab", 0)])
def test_lowest_weight_with_the_fewest_validation_errors_is_selected(tmp_path, references, expected_weight):
    write_models(tmp_path / "model")
    soundfile.write(tmp_path / "clip.wav", generate_noise_burst(0.5), 16000)
    splits = {
        "valid": [
            Utterance(str(index), audio="clip.wav", seconds=0.5, text=text) for index, text in enumerate(references)
        ]
    }
    corpus = SimpleNamespace(audio_directory=tmp_path, facts=CorpusFacts())
    data = SimpleNamespace(load_utterances=splits.__getitem__, corpus=corpus, config=SimpleNamespace(target="text"))
    config = DecodeConfig(lm_weight_candidates=(4, 1, 2, 0))  # "b" wins from a weight of 3 / 2
    assert select_lm_weight(tmp_path / "model", config, data).lm_weight == expected_weight
