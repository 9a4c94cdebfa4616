"""A cascade through the whole DAG, with test noise."""

import json
import re
import shutil

import pytest

import voxrepro
from tests.utils import presets
from tests.utils.audio import generate_sine_wave, generate_white_noise
from tests.utils.corpus_fixtures import write_beep_table
from tests.utils.project import create_project, list_slots
from voxrepro import UserError
from voxrepro.data.audio import write_audio

TRANSCRIPTS_BY_ROOM = {"hall": "hall on", "back yard": "back yard on", "": "stop"}


@pytest.fixture(name="project", scope="module")
def create_cascade_project(tmp_path_factory, encoders, fork_server):
    directory = tmp_path_factory.mktemp("cascade")
    table = write_beep_table(directory)
    header, *rows = table.read_text().splitlines()
    rows = [f"{row},{TRANSCRIPTS_BY_ROOM[row.rpartition(',')[2]]}" for row in rows]
    table.write_text("\n".join([f"{header},text", *rows]))
    write_audio(directory / "whistle.wav", generate_sine_wave(2500, 2))
    project = create_project(directory / "project", fork_server)
    text_settings = presets.build_tiny_settings("slurp_roberta", "quick", encoders)
    text_settings["train"] |= {"epochs": 15, "lr": 0.05, "min_batches": 1}
    text_settings["train"]["frontend"]["lr"] = 0.01
    project.write_preset("slurp_roberta", text_settings)
    project.write_preset("slurp_cascade", presets.read_settings("slurp_cascade", "quick"))
    train = {"epochs": 20, "lr": 0.02, "min_batches": 6, "frontend": None}
    sections = {"features": {"views": 2}, "train": train, "decode": {"test_snr_db": [-30, 50]}}
    project.shrink_preset("slurp_cascade", encoders / "whisper", **sections)
    project.run_voxrepro("add", "slurp_cascade", "--corpus", table, "--preset=quick", "--test-noise=../whistle.wav")
    project.run_dvc("repro", "slurp_cascade")
    return project


def test_cascade_is_scored_on_clean_and_noisy_audio(project):
    metrics = project.read_json("metrics/slurp_cascade.json")
    assert metrics["exact_match"] == 100
    assert metrics["transcript_wer"] == 0
    assert metrics["exact_match_50db"] == 100
    assert metrics["exact_match_-30db"] < 100  # the whistle masks the beeps; which ones depends on the torch version
    assert metrics["exact_match_in_noise"] == pytest.approx((100 + metrics["exact_match_-30db"]) / 2, abs=1e-3)
    assert re.search("-30 dB.*50 dB.*in noise", (project.root / "results/slurp_cascade/report.html").read_text())
    assert {path.name for path in project.root.glob(".checkpoints/*/*")} == {"finished-train"}


def test_model_directory_has_both_models_and_gives_the_scored_predictions(tmp_path, project):
    model_directory = shutil.copytree(project.root / "models/slurp_cascade", tmp_path / "moved")
    model = voxrepro.load(model_directory)
    for expected in project.read_json("results/slurp_cascade/predictions.jsonl"):
        actual = model.predict(project.root.parent / expected["file"], nbest=3)
        for key in ("intent", "transcript"):
            assert actual[key] == expected[key]
        assert list_slots(actual) == list_slots(expected)
        nbest = [json.dumps([item["intent"], list_slots(item)]) for item in [actual, *actual["alternatives"]]]
        assert len(set(nbest)) == len(nbest)
    assert "intent" in model.predict(generate_white_noise(0.001))
    with pytest.raises(UserError, match="30 s"):
        model.predict(generate_white_noise(31))
    shutil.rmtree(model_directory / "text_model")
    with pytest.raises(UserError, match="text_model"):
        voxrepro.load(model_directory)


def test_new_text_model_is_decoded_without_retraining_the_speech_model(project):
    project.replace_text("params/quick/slurp_cascade_text.yaml", "epochs: 15", "epochs: 1")
    stages = project.run_stages("repro", "slurp_cascade")
    assert {"slurp_cascade_text:train", "slurp_cascade:decode"} <= set(stages)
    assert "slurp_cascade:train" not in stages
