"""Models of format 1, which commit 5bc1a5a wrote, still load and give the results that they gave then.

A failure here means that users' models would break: add a migration, and leave the fixtures as they are.
tests/fixtures/released/generate.py wrote them.
"""

import json

import pytest
import torch

import voxrepro
from tests.nn.frontends.pretrained import ignore_wavlm_mask_warning
from tests.utils.released_files import FIXTURE_DIRECTORY, assert_contains, extract_archive
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.nn.frontends.weight_transfer import transfer_frontend_weights
from voxrepro.nn.model import SpeechModel
from voxrepro.nn.model_io import ModelBundle, load_model
from voxrepro.training.weight_transfer import transfer_model_weights

MODEL_NAMES = sorted(path.name.removesuffix(".tar.xz") for path in (FIXTURE_DIRECTORY / "models").iterdir())
PREDICTIONS = json.loads((FIXTURE_DIRECTORY / "predictions.json").read_text())


@pytest.fixture(name="data_directory", scope="module")
def extract_data_directory(tmp_path_factory):
    return extract_archive("data.tar.xz", tmp_path_factory.mktemp("data"))


def test_every_recorded_model_has_an_archive():
    assert sorted(PREDICTIONS) == MODEL_NAMES


@ignore_wavlm_mask_warning
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_gives_recorded_predictions(tmp_path, monkeypatch, data_directory, name):
    monkeypatch.chdir(data_directory)
    model = voxrepro.load(extract_archive(f"models/{name}.tar.xz", tmp_path), "cpu")
    expected = PREDICTIONS[name]
    if "sentence" in expected[0]:
        actual = model.predict_texts([prediction["sentence"] for prediction in expected], nbest=2)
    else:
        actual = list(model.predict_many([prediction["file"] for prediction in expected], nbest=2))
    assert_contains(actual, expected)
    assert ["capped" in prediction for prediction in actual] == ["capped" in prediction for prediction in expected]


# Together, these have every weight that format 2 renames, in the model and in its frontend.
@pytest.mark.parametrize("name", ["slurp_direct", "swbd_conformer", "swbd_crdnn", "timit_transducer"])
def test_released_model_initializes_a_new_model(tmp_path, name):
    source = load_model(extract_archive(f"models/{name}.tar.xz", tmp_path))
    frontend = transfer_frontend_weights(Frontend(source.model.frontend.spec), tmp_path)
    model = SpeechModel(source.model.config, frontend, len(source.tokenizer), source.model.length_stats)
    token_count = transfer_model_weights(ModelBundle(model, source.tokenizer), source, name)
    assert token_count == len(source.tokenizer)
    torch.testing.assert_close(model.state_dict(), source.model.state_dict(), atol=0, rtol=0)
