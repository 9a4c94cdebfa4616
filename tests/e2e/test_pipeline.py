"""One recipe in a thin workspace, at toy size, through DVC and the command line."""

import hashlib
import json
import os
import re
import shutil
import signal
import sys

import pytest
import safetensors.torch

import voxrepro
from tests.utils.audio import generate_white_noise
from tests.utils.project import Project, create_project, list_slots, parse_stage_names
from voxrepro.data.audio import write_audio
from voxrepro.workspace.output_records import RECORD_DIRECTORY

PRESET = "params/quick/beeps.yaml"
TRAIN_STAGE = ("-m", "voxrepro.stages.train", "beeps")
SETTINGS_STAGE = "pipelines/beeps/dvc.yaml:settings"
DECODE_STAGE = "pipelines/beeps/dvc.yaml:decode"
STAGES_AFTER_TRAINING = {"beeps:decode", "beeps:score", "beeps:audit", "beeps"}  # DVC varies their order


@pytest.fixture(name="trained_project", scope="module")
def create_trained_project(tmp_path_factory, encoders, fork_server, train_beeps):
    directory = tmp_path_factory.mktemp("pipeline")
    encoder_directory = shutil.copytree(encoders / "whisper", directory / "whisper")
    return train_beeps(create_project(directory / "project", fork_server), 20, encoder_directory)


@pytest.fixture(name="project")
def restore_project(trained_project):
    yield trained_project
    trained_project.restore_commit()


def hash_weights(project):
    return hashlib.sha256((project.root / "models/beeps/model.safetensors").read_bytes()).hexdigest()


def test_trained_recipe_is_scored_and_up_to_date(trained_project):
    metrics = trained_project.read_json("metrics/beeps.json")
    assert metrics["utterances"] == 6
    assert metrics["exact_match"] == 100
    assert metrics["exact_match_valid"] == 100
    trained_project.run_dvc("status", "--quiet", "--with-deps", "beeps")


def test_evaluate_equals_the_results_of_the_recipe_and_warns_of_leakage(trained_project, tmp_path):
    arguments = ("evaluate", "models/beeps", "../recordings/beeps.csv", f"--output-directory={tmp_path}")
    assert "data leakage" not in trained_project.run_voxrepro(*arguments)
    assert json.loads((tmp_path / "metrics.json").read_text()) == trained_project.read_json("metrics/beeps.json")
    for name in ("alignments/test.txt", "alignments/valid.txt"):
        assert (tmp_path / name).read_text() == (trained_project.root / "results/beeps" / name).read_text()
    assert "data leakage" in trained_project.run_voxrepro(*arguments, "--split=valid")


def test_model_card_is_refreshed_without_training_and_an_edited_readme_is_kept(project):
    readme_path, card_path = (project.root / "models/beeps" / name for name in ("README.md", "MODEL_CARD.md"))
    original_card = card_path.read_text()
    assert hash_weights(project) in original_card
    assert "recordings" not in original_card
    assert str(project.root.parent) not in original_card
    readme_path.write_text(edited_card := readme_path.read_text().replace("# beeps", "# Beeps"))
    with (project.root / PRESET).open("a") as file:
        file.write("report: {licenses: {corpus: CC0 1.0}}\n")
    assert project.run_stages("exp", "run", "beeps") == ["beeps:settings", "beeps"]
    assert "CC0 1.0" in card_path.read_text()
    assert readme_path.read_text() == edited_card != original_card
    readme_path.write_text(original_card)


def test_audit_lists_every_row_until_a_label_is_edited(project):
    findings = json.loads(project.run_voxrepro("audit", "beeps", "--json"))
    assert {finding["split"] for finding in findings} == {"train", "valid", "test"}
    assert all("beeps.csv, row" in finding["location"] for finding in findings)
    assert "Suspect labels" in (project.root / "results/beeps/report.html").read_text()
    table = project.root.parent / "recordings/beeps.csv"
    original_text = table.read_text()
    try:
        table.write_text(original_text.replace("stop", "halt", 1))
        assert "Run: dvc repro beeps" in project.run_voxrepro("audit", "beeps", succeeds=False)
    finally:
        table.write_text(original_text)


def test_moved_model_gives_the_evaluated_predictions(tmp_path, trained_project):
    model_directory = shutil.copytree(trained_project.root / "models/beeps", tmp_path / "moved")
    files = [f"../recordings/clips/test {index}.wav" for index in range(7)]  # the last does not exist
    output = trained_project.run_voxrepro("predict", model_directory, *files, succeeds=False)
    *predictions, failure = map(json.loads, output.splitlines())
    for actual, expected in zip(predictions, trained_project.read_json("results/beeps/predictions.jsonl"), strict=True):
        assert actual["intent"] == expected["intent"]
        assert list_slots(actual) == list_slots(expected)
        assert actual["confidence"] == pytest.approx(expected["confidence"], abs=2e-4)
    assert failure.keys() == {"file", "error"}


def test_new_learning_rate_retrains_and_shows_in_metrics_and_plots(project):
    stages = project.run_stages("exp", "run", "beeps", "-S", "lr=3e-5")
    assert set(stages) == {"beeps:settings", "beeps:train", "beeps:fingerprints", *STAGES_AFTER_TRAINING}
    assert max(epoch["lr"] for epoch in project.read_json("data/recipes/beeps/history.json")["epochs"]) <= 3e-5
    assert re.search(r"exact_match +100(\.0)? +[\d.]+ +-\d", project.run_dvc("metrics", "diff"))
    exact_match = project.read_json("metrics/beeps.json")["exact_match"]
    assert f"| `exact_match` | 100.00 | {exact_match:.2f} |" in project.run_voxrepro("compare", "HEAD", "beeps")
    plots = project.run_dvc("plots", "diff", "--json")
    assert "valid/exact_match.tsv" in plots
    assert "confusion.json" in plots


def test_settings_that_change_no_result_rerun_only_their_validation(project):
    project.replace_text(PRESET, "checkpoint_seconds: 900", "checkpoint_seconds: 60  # a comment\n  workers: 2")
    project.replace_text("params.yaml", "epochs: null", "epochs: 20")  # the preset's own value
    assert project.run_stages("repro", "beeps") == ["beeps:settings"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"{PRESET}:+train.lrr=0.1", "'train.lrr' is not a setting"),
        ("+epoch=3", "'epoch' is not a setting"),
        (f"{PRESET}:decode.beam=0", "'decode.beam' is 0"),
        ("params/full/beeps.yaml:train.epochs=3", f"has no effect: beeps uses {PRESET}"),
    ],
)
def test_invalid_or_ineffective_override_is_refused_before_any_output_is_deleted(project, override, message):
    expected_hash = hash_weights(project)
    assert message in project.run_dvc("exp", "run", "beeps", "-S", override, succeeds=False)
    assert hash_weights(project) == expected_hash
    assert (project.root / "results/beeps/predictions.jsonl").exists()


def test_replaced_weights_of_a_local_encoder_recompute_the_features(project):
    path = project.root.parent / "whisper/model.safetensors"
    original_content = path.read_bytes()
    weights = {name: 1.5 * weight for name, weight in safetensors.torch.load(original_content).items()}
    try:
        safetensors.torch.save_file(weights, path, {"format": "pt"})
        stages = project.run_stages("repro", "pipelines/beeps/dvc.yaml:features")
    finally:
        path.write_bytes(original_content)
    assert stages == ["beeps:settings", "beeps:features"]


def test_stage_refuses_to_run_under_another_version(project):
    expected_hash = hash_weights(project)
    project.replace_text("requirements.txt", "sha256 ", "sha256 0")
    assert "pins another version of voxrepro" in project.run_dvc("repro", "beeps", succeeds=False)
    assert "voxrepro init --update" in project.run_command("python", *TRAIN_STAGE, succeeds=False)
    assert hash_weights(project) == expected_hash
    project.run_voxrepro("init", "--update")
    assert project.run_stages("repro", "beeps") == []


def test_orphaned_stage_does_not_overwrite_a_newer_model(project):
    project.replace_text("params.yaml", "epochs: null", "epochs: 99")
    project.run_dvc("repro", SETTINGS_STAGE)  # which is faster on the fork server
    with Project(project.root).start_command("dvc", "repro", "beeps") as dvc:  # the fork server's stages get no signals
        assert any("epoch 1/99" in line for line in dvc.stdout)
        dvc.kill()  # and not its stage
        dvc.wait()
        os.killpg(dvc.pid, signal.SIGSTOP)
        try:
            project.replace_text("params.yaml", "epochs: 99", "epochs: 1")
            project.run_dvc("repro", "beeps")
            expected_hash = hash_weights(project)
        finally:
            os.killpg(dvc.pid, signal.SIGCONT)
        assert "A newer run of the train stage has replaced this one" in dvc.stdout.read()
    assert hash_weights(project) == expected_hash
    assert project.run_stages("repro", "beeps") == []


def test_interrupted_retraining_names_the_command_that_restores_the_model(project):
    expected_hash = hash_weights(project)
    project.replace_text("params.yaml", "epochs: null", "epochs: 98")
    project.run_dvc("repro", SETTINGS_STAGE)
    with Project(project.root).start_command("dvc", "repro", "beeps") as dvc:
        assert any("epoch 1/98" in line for line in dvc.stdout)
        os.killpg(dvc.pid, signal.SIGINT)
        assert "voxrepro restore beeps" in dvc.stdout.read()
    with pytest.raises(voxrepro.UserError, match="voxrepro restore beeps"):
        voxrepro.load(project.root / "models/beeps")
    project.run_voxrepro("restore", "beeps")
    assert hash_weights(project) == expected_hash
    assert voxrepro.load(project.root / "models/beeps").predict(project.root.parent / "recordings/clips/test 0.wav")


def test_recipe_starts_from_a_trained_model_and_refuses_it_once_changed(project):
    table = project.root.parent / "recordings/more.csv"
    table.write_text(table.with_name("beeps.csv").read_text().replace("stop", "halt"))
    project.run_voxrepro("add", "more", "--like=beeps", f"--corpus={table}", "--from=models/beeps")
    project.replace_text("params/quick/more.yaml", "epochs: 20", "epochs: 1")
    project.replace_text("params/quick/more.yaml", "lr: 0.02", "lr: 1e-6")
    assert re.search(r"which has 2\d\d of", project.run_dvc("repro", "more"))
    assert project.read_json("metrics/more.json")["exact_match_valid"] >= 66  # the two intents that it knew
    assert "scored on the labels of B" in project.run_voxrepro("compare", "beeps", "more")
    project.replace_text("params/quick/more.yaml", "sha256: ", "sha256: f")
    assert "has changed since" in project.run_dvc("repro", "more", succeeds=False)
    assert (project.root / "models/more/model.safetensors").exists()


def test_further_test_set_is_scored_without_training_unless_it_leaks(project):
    clips = project.root.parent / "recordings/clips"
    table = project.root.parent / "field.csv"
    intent = project.read_json("results/beeps/predictions.jsonl")[0]["intent"]
    table.write_text(f"audio,intent\n{clips}/test 0.wav,{intent}\n{clips}/test 3.wav,unheard\n")
    project.run_voxrepro("add", "beeps", "--test", "field=../field.csv")
    stages = project.run_stages("repro", "beeps")
    assert set(stages) == {"beeps:settings", "field_test:manifest", "beeps:test_sets", "beeps:score", "beeps"}
    metrics = project.read_json("metrics/beeps.json")
    assert (metrics["utterances_field"], metrics["intent_accuracy_field"]) == (2, 50)
    table.write_text(table.read_text().replace("test 3", "train 3"))
    assert re.search(r"(?s)data leakage.*train 3\.wav", project.run_dvc("repro", "beeps", succeeds=False))
    assert (project.root / "models/beeps/decode.json").exists()


def test_removed_recipe_is_added_again_without_rerunning(project):
    project.run_voxrepro("remove", "beeps")
    shutil.rmtree(project.root / RECORD_DIRECTORY)  # as in a clone of the workspace
    project.run_voxrepro("add", "beeps", "--corpus=../recordings/beeps.csv", "--preset=quick")
    assert project.run_stages("repro", "beeps") == []


def test_replaced_test_recording_stops_decoding_and_once_pinned_is_decoded_without_training(project):
    path = project.root.parent / "recordings/clips/test 0.wav"
    original_content = path.read_bytes()
    try:
        write_audio(path, generate_white_noise(0.3))
        output = project.run_dvc("repro", "--force", "--single-item", DECODE_STAGE, succeeds=False)
        assert re.search(r"(?s)voxrepro restore beeps.*test 0\.wav.*voxrepro pin", output)
        project.run_voxrepro("pin", "beeps")
        assert set(project.run_stages("repro", "beeps")) == {"beeps:manifest", *STAGES_AFTER_TRAINING}
    finally:
        path.write_bytes(original_content)


def test_training_killed_twice_resumes_to_the_same_bytes(project):
    expected_hash = hash_weights(project)
    curve_path = project.root / "results/beeps/curves/plots/metrics/train/loss.tsv"
    expected_curve = curve_path.read_text()
    project.replace_text(PRESET, "checkpoint_seconds: 900", "checkpoint_seconds: 0\n  workers: 2")
    (project.root / "models/beeps/model.safetensors").unlink()
    for signal_number, log_text in [(signal.SIGKILL, "epoch 2/"), (signal.SIGTERM, "epoch 6/")]:
        with project.start_command(sys.executable, *TRAIN_STAGE) as process:
            assert any(log_text in line for line in process.stdout)
            os.killpg(process.pid, signal_number)
            assert ("Saved at step" in process.stdout.read()) == (signal_number == signal.SIGTERM)
    project.replace_text(PRESET, "checkpoint_seconds: 0", "checkpoint_seconds: 900")
    assert "Resuming at step" in project.run_command("python", *TRAIN_STAGE)
    # DVC has not recorded that run, as when DVC alone is killed.
    output = project.run_dvc("repro", "--force", "--downstream", "pipelines/beeps/dvc.yaml:train")
    assert re.search(r"Resuming at step (\d+) of \1\.", output)
    assert hash_weights(project) == expected_hash
    assert curve_path.read_text() == expected_curve


def test_concurrent_temporary_experiments_find_the_corpus_and_do_not_retrain(project):
    beams = {"narrow": 3, "narrower": 2}

    def start_experiment(name):
        process = project.start_command("dvc", "exp", "run", "beeps", "--temp", "-n", name, "-S", f"beam={beams[name]}")
        return process, next(line for line in process.stdout if line.startswith("Running stage"))

    # DVC locks the repository while it sets an experiment up, so the second starts once the first is in a stage.
    first, first_line = start_experiment("narrow")
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        second, second_line = start_experiment("narrower")
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    with first, second:
        outputs = [first_line + first.stdout.read(), second_line + second.stdout.read()]
    assert [first.returncode, second.returncode] == [0, 0], outputs
    for output, (name, beam) in zip(outputs, beams.items(), strict=True):
        assert "beeps:decode" in parse_stage_names(output)
        assert not {"beeps:features", "beeps:train"} & set(parse_stage_names(output))
        project.run_dvc("get", ".", "models/beeps/decode.json", "--rev", name, "--out", f"../{name}.json")
        assert project.read_json(f"../{name}.json")["search"]["beam"] == beam
    comparison = project.run_voxrepro("compare", "HEAD", "narrow")
    assert "| `exact_match` | 100.00 | 100.00 | +0.00 | +0.00 to +0.00 | Within noise |" in comparison
    assert "git revision" in project.run_voxrepro("compare", "beeps", "nowhere", succeeds=False)


def test_two_branches_that_each_add_and_run_a_recipe_merge(project):
    base = project.run_command("git", "rev-parse", "HEAD").strip()
    try:
        for name in ("coffee", "tea"):
            project.run_command("git", "checkout", "-b", name, base)
            project.run_voxrepro("add", name, "--like=beeps", "--corpus=../recordings/beeps.csv", "--preset=quick")
            project.replace_text(f"params/quick/{name}.yaml", "epochs: 20", "epochs: 1")
            project.run_dvc("repro", name)
            project.commit_files()
        project.run_command("git", "merge", "--no-edit", "coffee")
        project.run_dvc("checkout", "--allow-missing")
        assert project.run_stages("repro", "beeps", "coffee", "tea") == []
    finally:
        project.run_command("git", "reset", "--hard", base)
