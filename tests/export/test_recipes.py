"""Every built-in recipe, and each kind of off-the-shelf model, exports with its results unchanged.

A trace takes about 10 s however small the model is, so these tests are left out of `make test`.
"""

from pathlib import Path

import numpy as np
import pytest

from tests.export.helpers import assert_equal_results
from tests.recipes.recipe_cases import limit_encoder_depth
from tests.utils import presets
from tests.utils.factories import build_recipe_model
from tests.utils.grammars import HOME_GRAMMAR, build_graph
from tests.utils.pretrained_recognizers import write_ctc_model, write_whisper
from tests.utils.released_files import extract_archive
from voxrepro.export.onnx_file import TracedModel
from voxrepro.export.search_graph import generate_input
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.loading import load_recognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.model_io import ModelBundle, load_model, save_model
from voxrepro.nn.pretrained_models import load_pretrained_model
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.onnx_recognizer import create_recognizer
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer

pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15 yet")
pytestmark = pytest.mark.slow


def assert_model_exports(recognizer):
    model = TracedModel(recognizer, Calibration())
    exported, _ = create_recognizer(model.serialize_file(None), Path("fp32.onnx"))
    assert_equal_results(exported, recognizer)
    quantized, _ = create_recognizer(model.serialize_file(lambda layer: True), Path("int8.onnx"))
    values = generate_input(recognizer, 3).numpy()
    [(_, actual)], [(_, expected)] = (backend.find_hypotheses([values], 1) for backend in (quantized, exported))
    assert 0 < np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", presets.RECIPE_NAMES)
def test_recipe_exports(tmp_path, encoders, name):
    settings = limit_encoder_depth(presets.build_tiny_settings(name, "quick", encoders))
    bundle, _ = build_recipe_model(settings, tmp_path)
    save_model(tmp_path, bundle)
    config = DecodeConfig(**settings["decode"] | {"precision": "fp32"})
    language_model = LanguageModel(LanguageModelConfig(hidden=16, embedding=8), len(bundle.tokenizer)).eval()
    assert_model_exports(Recognizer(load_model(tmp_path), config, "cpu", language_model))


@pytest.mark.parametrize("write_model", [write_whisper, write_ctc_model])
def test_off_the_shelf_model_exports(tmp_path, write_model):
    write_model(tmp_path)
    assert_model_exports(load_recognizer(tmp_path, "cpu")[0])


def test_model_with_a_sentence_grammar_exports(tmp_path):
    write_whisper(tmp_path, is_tunable=True)
    model, whisper_tokenizer = load_pretrained_model(tmp_path, "en", padding_stride=20)
    tokenizer = SentenceGrammarTokenizer.create_from_whisper(whisper_tokenizer, build_graph(tmp_path, HOME_GRAMMAR))
    assert_model_exports(Recognizer(ModelBundle(model, tokenizer), DecodeConfig(precision="fp32"), "cpu"))


@pytest.mark.parametrize("name", ["slurp_cascade", "slurp_hubert", "swbd_crdnn"])
def test_released_model_exports(tmp_path, name):
    assert_model_exports(load_recognizer(extract_archive(f"models/{name}.tar.xz", tmp_path), "cpu", is_fp32=True)[0])
