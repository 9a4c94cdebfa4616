"""`voxrepro.load` on valid and corrupt model directories, and on repositories in a local Hugging Face cache."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import voxrepro
from tests.utils.audio import generate_white_noise
from tests.utils.factories import build_untrained_model
from tests.utils.model_directories import write_inference_config, write_untrained_model
from voxrepro import UserError
from voxrepro.config.model_files import DECODE_FILE
from voxrepro.data.model_digests import compute_digests
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.loading import load_recognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.model_io import ModelBundle, load_model, save_model
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import Predictor

# huggingface_hub reads its environment variables at import, so this runs in a subprocess.
RESOLVE_SCRIPT = """
from voxrepro.utils.hub import resolve_model_directory
print(resolve_model_directory("owner/beeps@v2"))
resolve_model_directory("hf://owner/uncached")
"""


@pytest.fixture(name="model_directory", scope="module")
def create_model_directory(tmp_path_factory, encoders):
    return write_untrained_model(tmp_path_factory.mktemp("model"), encoders / "whisper")


@pytest.fixture(name="model_copy")
def copy_model_directory(tmp_path, model_directory):
    return shutil.copytree(model_directory, tmp_path / "model")


def test_loaded_model_predicts_same_as_original(encoders, model_directory):
    original = Predictor(Recognizer(build_untrained_model(encoders / "whisper"), DecodeConfig(beam=3)), Calibration())
    waveform = generate_white_noise(1)
    assert voxrepro.load(model_directory).predict(waveform) == original.predict(waveform)


def test_repository_resolves_to_cached_snapshot_and_uncached_one_is_rejected(tmp_path, model_directory):
    commit_hash = "a" * 40
    repository_directory = tmp_path / "models--owner--beeps"
    snapshot_directory = shutil.copytree(model_directory, repository_directory / "snapshots" / commit_hash)
    (repository_directory / "refs").mkdir()
    (repository_directory / "refs/v2").write_text(commit_hash)
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    process = subprocess.run([sys.executable, "-c", RESOLVE_SCRIPT], env=environment, capture_output=True, text=True)

    assert process.stdout.strip() == str(snapshot_directory)
    waveform = generate_white_noise(1)
    assert voxrepro.load(process.stdout.strip()).predict(waveform) == voxrepro.load(model_directory).predict(waveform)
    assert "cannot be fetched" in process.stderr


def test_missing_model_in_existing_directory_is_not_requested_from_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("the Hub was queried"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match="models/typo is not a"):
        voxrepro.load("models/typo")


@pytest.mark.parametrize("file_name", ["config.json", "model.safetensors", "tokenizer.json", DECODE_FILE])
def test_error_names_truncated_or_missing_file(model_copy, file_name):
    os.truncate(model_copy / file_name, 50)
    with pytest.raises(UserError, match=file_name):
        voxrepro.load(model_copy)
    (model_copy / file_name).unlink()
    with pytest.raises(UserError, match=file_name):
        voxrepro.load(model_copy)


@pytest.mark.parametrize("file_name", ["config.json", "tokenizer.json", DECODE_FILE])
def test_newer_format_version_requires_upgrade(model_copy, file_name):
    path = model_copy / file_name
    path.write_text(re.sub(r'"format_version": \d+', '"format_version": 99', path.read_text()))
    with pytest.raises(UserError, match="Upgrade voxrepro"):
        voxrepro.load(model_copy)


@pytest.mark.parametrize("fill_byte", [b"\0", b"\xff"])
def test_weights_file_with_overwritten_bytes_is_rejected(model_copy, fill_byte):
    path = model_copy / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-9999] + fill_byte * 9999)
    with pytest.raises(UserError, match=r"model\.safetensors"):
        voxrepro.load(model_copy)


@pytest.fixture(name="other_directory", scope="module")
def create_directory_of_other_run(tmp_path_factory, encoders):
    """Its files have the shapes of `model_directory`'s, with other weights and another order of intents."""
    directory = tmp_path_factory.mktemp("other")
    model, tokenizer = build_untrained_model(encoders / "whisper")
    next(model.decoder.parameters()).data += 1
    save_model(directory, ModelBundle(model, tokenizer.model_copy(update={"intents": tokenizer.intents[::-1]})))
    write_inference_config(directory)
    return directory


@pytest.mark.parametrize("file_name", ["config.json", "model.safetensors", "tokenizer.json", DECODE_FILE])
def test_file_of_other_run_is_rejected(model_copy, other_directory, file_name):
    shutil.copy(other_directory / file_name, model_copy)
    with pytest.raises(UserError, match=f"{file_name}.*different training runs.*voxrepro restore model"):
        voxrepro.load(model_copy)


def test_tokenizer_of_other_run_is_rejected_before_decoding(model_copy, other_directory):
    (model_copy / DECODE_FILE).unlink()
    load_model(model_copy)
    shutil.copy(other_directory / "tokenizer.json", model_copy)
    with pytest.raises(UserError, match=r"tokenizer\.json.*different training runs"):
        load_model(model_copy)


@pytest.mark.parametrize("subdirectory", ["text_model", "language_model"])
def test_submodel_of_other_run_is_rejected(model_copy, model_directory, other_directory, subdirectory):
    shutil.copytree(model_directory, model_copy / subdirectory)
    edit_json(
        model_copy / DECODE_FILE, lambda values: values["digests"].update(compute_digests(model_copy, subdirectory))
    )
    voxrepro.load(model_copy)
    shutil.copytree(other_directory, model_copy / subdirectory, dirs_exist_ok=True)
    with pytest.raises(UserError, match=f"{subdirectory}/model.*different training runs"):
        voxrepro.load(model_copy)


def test_decode_file_from_before_digests_is_rejected_beside_a_newer_model(model_copy):
    edit_json(model_copy / DECODE_FILE, lambda values: values.pop("digests"))
    with pytest.raises(UserError, match="different training runs"):
        voxrepro.load(model_copy)


def test_edited_beam_and_reformatted_files_are_accepted(model_copy):
    edit_json(model_copy / DECODE_FILE, lambda values: values["search"].update(beam=7))
    for file_name in ("config.json", "tokenizer.json"):
        edit_json(model_copy / file_name, lambda values: None)
    assert load_recognizer(model_copy)[0].config.beam == 7


def edit_json(path, edit_values):
    values = json.loads(path.read_bytes())
    edit_values(values)
    path.write_text(json.dumps(values, indent=1, sort_keys=True), newline="\r\n")
