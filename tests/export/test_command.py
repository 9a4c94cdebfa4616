"""`voxrepro export`, and the commands that take its file. They share one trace, which takes most of their time."""

import copy
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires, version

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import voxrepro
from tests.export.helpers import assert_equal_results
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.corpus_fixtures import write_beep_table
from tests.utils.factories import TINY_MODEL, build_untrained_model
from tests.utils.model_directories import write_inference_config
from tests.utils.presets import ROOT
from tests.utils.pretrained_recognizers import write_ctc_model
from voxrepro import UserError
from voxrepro.cli import onnx_export
from voxrepro.cli.evaluate import run_evaluate
from voxrepro.cli.export import run_export
from voxrepro.config.model_files import DOMAIN_FILE
from voxrepro.data.audio import write_audio
from voxrepro.data.semantics import Semantics
from voxrepro.export import validation
from voxrepro.export.onnx_file import TracedModel
from voxrepro.inference.loading import load_recognizer
from voxrepro.nn.model_io import save_model
from voxrepro.runtime.domain import DomainModel
from voxrepro.runtime.onnx_recognizer import load_exported_file
from voxrepro.runtime.predictor import Predictor

onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15 yet")

# Runs the command, then prints the modules that it imported.
_IMPORT_LISTING_SCRIPT = """
import sys
initial_modules = set(sys.modules)
from voxrepro.cli.commands import main
try:
    main()
finally:
    print(*{name.partition(".")[0] for name in sys.modules.keys() - initial_modules})
"""


@pytest.fixture(name="directory", scope="module")
def create_directory(tmp_path_factory, encoders):
    """Return a directory with beeps.csv, `model`, and its exports fp32.onnx and int8.onnx."""
    directory = tmp_path_factory.mktemp("export")
    write_beep_table(directory, (("valid", 6), ("test", 3)))
    layers = {"encoder": TINY_MODEL["encoder"] | {"layers": 1}, "decoder": TINY_MODEL["decoder"] | {"layers": 1}}
    save_model(directory / "model", build_untrained_model(encoders / "whisper", TINY_MODEL | layers))
    embeddings = np.random.default_rng(0).normal(size=(20, 48))
    DomainModel.fit_statistics(embeddings, ["a", "b"] * 10).save_file(directory / "model" / DOMAIN_FILE)
    write_inference_config(directory / "model", [DOMAIN_FILE])
    traced_model = TracedModel(*load_recognizer(directory / "model", "cpu", is_fp32=True))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(onnx_export, "TracedModel", lambda *_: traced_model)
        run_export(str(directory / "model"), directory / "fp32.onnx", is_fp32=True)
        run_export(str(directory / "model"), directory / "int8.onnx")
        yield directory


def run_command(directory, *arguments):
    """Return the command's output lines, and the top-level modules that it imported."""
    command = [sys.executable, "-c", _IMPORT_LISTING_SCRIPT, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    *lines, modules = result.stdout.splitlines()
    return lines, set(modules.split())


def list_required_distributions(requirements):
    names = set()
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            names |= {
                canonicalize_name(requirement.name),
                *list_required_distributions(requires(requirement.name) or []),
            }
    return names


def test_fp32_file_has_the_results_of_the_directory(directory):
    recognizer, _ = load_recognizer(directory / "model", "cpu", is_fp32=True)
    assert_equal_results(load_exported_file(directory / "fp32.onnx")[0], recognizer)


def test_fp32_file_has_the_confidences_of_the_directory(directory):
    path = directory / "clips/test 1.wav"
    actual = voxrepro.load(directory / "fp32.onnx").predict(path, nbest=2)
    expected = Predictor(*load_recognizer(directory / "model", "cpu", is_fp32=True)).predict(path, nbest=2)
    assert "intent_confidence" in expected
    assert json.loads(json.dumps(actual), parse_float=lambda text: pytest.approx(float(text), abs=2e-4)) == expected


def test_int8_file_is_smaller_and_has_similar_scores(directory):
    actual, expected = (
        load_exported_file(directory / name)[0]
        .recognize_waveforms([generate_white_noise(1)])[0][0]
        .hypothesis.log_score
        for name in ("int8.onnx", "fp32.onnx")
    )
    assert 0 < abs(actual - expected) < 0.05
    assert (directory / "int8.onnx").stat().st_size < (directory / "fp32.onnx").stat().st_size
    assert str(ROOT).encode() not in (directory / "int8.onnx").read_bytes()


def test_documented_inputs_and_outputs_work_without_voxrepro(directory):
    recognizer, _ = load_recognizer(directory / "model", "cpu", is_fp32=True)
    waveform = generate_white_noise(1)
    [(hypotheses, embedding)] = recognizer.find_hypotheses(pad_waveforms(waveform), 1)
    session = onnxruntime.InferenceSession(directory / "fp32.onnx")
    labels, actual_embedding = session.run(["labels", "embedding"], {"waveform": waveform, "nbest": np.array(1)})
    vocabulary = recognizer.tokenizer.get_vocabulary()
    expected = [vocabulary[token] for token in hypotheses[0].tokens]
    assert [tuple(json.loads(label)) for label in labels[0] if label] == expected
    assert expected[0][0] == "intent"
    np.testing.assert_allclose(actual_embedding, embedding, atol=1e-4)


def test_predict_imports_only_the_packages_of_the_prediction_install(directory):
    [line], modules = run_command(directory, "predict", "int8.onnx", "clips/test 0.wav")
    assert "intent" in json.loads(line)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    allowed_names = list_required_distributions(project["dependency-groups"]["predict"]) | {"voxrepro"}
    distributions = packages_distributions()
    imported_names = {canonicalize_name(name) for module in modules for name in distributions.get(module, [])}
    assert "onnxruntime" in imported_names
    assert imported_names - allowed_names == set()
    assert set(project["dependency-groups"]["predict"]) <= set(project["project"]["dependencies"])


def test_evaluate_gives_the_directorys_metrics_without_torch(directory, capsys, monkeypatch):
    monkeypatch.setattr("voxrepro.nn.core.device.tune_process", lambda: None)  # its settings would outlast the test
    [line], modules = run_command(directory, "evaluate", "fp32.onnx", "beeps.csv", "--json")
    assert modules.isdisjoint({"torch", "dvc"})
    run_evaluate(str(directory / "model"), directory / "beeps.csv", output_directory=directory / "out", as_json=True)
    assert json.loads(line) == pytest.approx(json.loads(capsys.readouterr().out.splitlines()[-1]), abs=0.05)


def test_export_reports_the_changed_answers(directory, capsys):
    run_export(str(directory / "model"), directory / "checked.onnx", is_fp32=True, corpus=directory / "beeps.csv")
    assert "0 of 6 answers changed, and exact_match is" in capsys.readouterr().out


def test_harmful_precision_is_rejected_for_the_next_one(directory, capsys, monkeypatch):
    def decode_outputs(validation_set, recognizer, label):
        """Every answer is correct, except that an encoder in int8 loses two."""
        outputs = [utterance.semantics for utterance in validation_set.utterances]
        return (
            [Semantics("wrong")] * 2 + outputs[2:]
            if label.startswith("Decoding in int8,") or label == "Decoding in int8"
            else outputs
        )

    monkeypatch.setattr(validation.ValidationSet, "decode_outputs", decode_outputs)
    run_export(str(directory / "model"), directory / "checked.onnx", corpus=directory / "beeps.csv")
    assert "MB, int8 in the decoder, with the encoder in float." in capsys.readouterr().out
    assert (directory / "checked.onnx").read_bytes() != (directory / "int8.onnx").read_bytes()


def test_graph_that_differs_from_its_model_is_refused(directory, monkeypatch):
    monkeypatch.setattr("voxrepro.inference.recognizer.pool_frames", lambda encoded: encoded.data[:, :2].flatten(1))
    with pytest.raises(UserError, match="cannot be exported to ONNX"):
        run_export(str(directory / "model"), directory / "refused.onnx")
    assert not (directory / "refused.onnx").exists()


def test_only_an_exported_file_is_replaced(directory, tmp_path):
    path = tmp_path / "other.onnx"
    path.write_text("another program's model")
    with pytest.raises(UserError, match="not written by voxrepro export"):
        run_export(str(directory / "model"), path)
    assert path.read_text() == "another program's model"
    path.write_bytes((directory / "fp32.onnx").read_bytes())
    run_export(str(directory / "model"), path)
    assert path.read_bytes() == (directory / "int8.onnx").read_bytes()


@pytest.mark.parametrize(
    ("edit_content", "message"),
    [
        (lambda content: b"", "is damaged"),
        (lambda content: b"\x08\x7f" + content[2:], "upgrade onnxruntime.*IR version: 127"),
        (lambda content: content[: len(content) // 2], "is damaged"),
        (lambda content: content.replace(b"\x08voxrepro\x12", b"\x08someelse\x12"), "was not written by voxrepro"),
        (lambda content: content.replace(b'"format_version": 1', b'"format_version": 9'), "Upgrade voxrepro"),
    ],
)
def test_invalid_file_is_reported_by_name(directory, tmp_path, edit_content, message):
    path = tmp_path / "bad.onnx"
    path.write_bytes(edit_content((directory / "int8.onnx").read_bytes()))
    with pytest.raises(UserError, match=f"{re.escape(str(path))} .*{message}"):
        voxrepro.load(path)


def test_invalid_arguments_are_reported(directory):
    with pytest.raises(UserError, match=r"absent\.onnx is missing"):
        voxrepro.load("models/absent.onnx")
    with pytest.raises(UserError, match="runs on the CPU"):
        voxrepro.load(directory / "int8.onnx", "cuda")
    with pytest.raises(UserError, match="exported file already"):
        run_export(str(directory / "int8.onnx"), directory / "again.onnx")
    with pytest.raises(UserError, match=r"does not end in \.onnx"):
        run_export(str(directory / "model"), directory / "output")


def test_prediction_install_excludes_the_major_versions_that_transformers_excludes():
    """The other tests run under the bounds of transformers, which the prediction install lacks."""
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["predict"]
    specifiers = {requirement.name: requirement.specifier for requirement in map(Requirement, group)}
    for requirement in map(Requirement, requires("transformers")):
        if requirement.name in specifiers and not requirement.marker:
            next_major_version = str(Version(version(requirement.name)).major + 1)
            if next_major_version not in requirement.specifier:
                assert next_major_version not in specifiers[requirement.name], requirement.name


def test_unwritable_output_is_reported_before_the_trace(directory, monkeypatch):
    monkeypatch.setattr(onnx_export, "TracedModel", lambda *_: pytest.fail("the model was traced"))
    with pytest.raises(UserError, match=r"model\.onnx cannot be written in .*beeps\.csv: Not a directory"):
        run_export(str(directory / "model"), directory / "beeps.csv/exports/model.onnx")


def test_cascade_whose_text_graph_differs_from_its_model_is_refused(directory):
    cascade, text_model = copy.copy(onnx_export.TracedModel()), copy.copy(onnx_export.TracedModel())
    text_model.recognizer, _ = load_recognizer(directory / "model", "cpu", is_fp32=True)
    cascade.text_model = text_model
    validation.build_validated_file(cascade, None, True, directory / "cascade.onnx")
    for parameter in text_model.recognizer.model.parameters():
        parameter.data.neg_()
    with pytest.raises(UserError, match="scores differ from the model's"):
        validation.build_validated_file(cascade, None, True, directory / "cascade.onnx")


def test_long_recordings_are_left_out_of_an_off_the_shelf_models_check(tmp_path):
    write_ctc_model(tmp_path / "ctc")
    write_audio(tmp_path / "short.wav", generate_white_noise(1))
    write_audio(tmp_path / "long.wav", generate_white_noise(31, seed=1))
    (tmp_path / "clips.csv").write_text("audio,text\nshort.wav,a\nlong.wav,b\n")
    recognizer, _ = load_recognizer(tmp_path / "ctc", "cpu")
    validation_set = onnx_export._read_validation_corpus(recognizer, tmp_path / "clips.csv", [])
    assert [utterance.text for utterance in validation_set.utterances] == ["a"]


def test_options_without_an_effect_are_refused(directory):
    with pytest.raises(UserError, match="--exact cannot change the graph"):
        run_evaluate(str(directory / "int8.onnx"), directory / "beeps.csv", is_exact=True)
    with pytest.raises(UserError, match="--column names a column of --corpus"):
        run_export(str(directory / "model"), directory / "unused.onnx", column_options=["text=said"])
