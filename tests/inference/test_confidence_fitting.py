"""The confidence of a small trained text model whose validation data has no errors."""

from itertools import product
from types import SimpleNamespace

import pytest
import torch

from tests.utils.factories import create_labeled_utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.inference.confidence_fitting import fit_calibration, fit_domain_model
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.char_ngrams import CharNgramConfig
from voxrepro.nn.frontends.factory import FrontendConfig, create_frontend
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.runtime.predictor import Predictor
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.tokenizer.bio_tags import BIOTokenizer

TEMPLATES = {"water": "water the {} bed", "harvest": "pick the ripe {}", "order": "buy more {} seeds"}
UTTERANCES = [
    create_labeled_utterance(Semantics(intent, (Entity("plant", plant),)), prefix + template.format(plant) + suffix)
    for (intent, template), plant, prefix, suffix in product(
        TEMPLATES.items(), ["bean", "leek", "radish", "tomato"], ["", "please ", "go and "], ["", " today", " soon"]
    )
]


def train_tagger(utterances):
    torch.manual_seed(0)
    texts = [utterance.text for utterance in utterances]
    tokenizer = BIOTokenizer.train_vocabulary(utterances)
    frontend = create_frontend(FrontendConfig(CharNgramConfig(embedding=32)), None, texts)
    encoder = {"kind": "bilstm", "layers": 1, "hidden": 16, "output": 32, "shortcut": True}
    config = ModelConfig(normalize=None, encoder=encoder, decoder={"kind": "tagger"})
    model = SpeechModel(config, frontend, len(tokenizer), LengthStats(target=9))
    inputs = pad_sequences(list(map(frontend.tokenize_text, texts)))
    targets = pad_sequences([torch.tensor(tokenizer.encode_target(utterance)) for utterance in utterances])
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(25):
        optimizer.zero_grad()
        model(inputs, targets).mean().backward()
        optimizer.step()
    return ModelBundle(model, tokenizer)


@pytest.fixture(name="predictor", scope="module")
def create_predictor():
    valid = UTTERANCES[::4]
    train = [utterance for utterance in UTTERANCES if utterance not in valid]
    data = SimpleNamespace(load_utterances={"train": train}.get)
    recognizer = Recognizer(train_tagger(train), DecodeConfig(), "cpu")
    recognizer.domain_model = fit_domain_model(recognizer, data)
    results = [best for [best] in recognizer.recognize_texts([utterance.text for utterance in valid])]
    assert [result.output for result in results] == [utterance.semantics for utterance in valid]
    return Predictor(recognizer, fit_calibration(recognizer, data, SLUTask(), list(zip(valid, results, strict=True))))


@pytest.mark.parametrize("text", ["who wrote the longest novel", "!", "call my sister today", "the"])
def test_unrelated_text_has_low_confidence(predictor, text):
    prediction = predictor.predict(text)
    assert prediction["confidence"] <= prediction["intent_confidence"] < 0.5


@pytest.mark.parametrize("text", ["water the leek bed please", "now buy more tomato seeds", "Pick the ripe bean!"])
def test_new_wording_of_a_command_has_high_confidence(predictor, text):
    prediction = predictor.predict(text)
    [entity] = prediction["entities"]
    assert min(prediction["confidence"], prediction["intent_confidence"], entity["confidence"]) > 0.5
