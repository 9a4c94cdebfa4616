"""A training job: extending a finished run, its curves and its log."""

import csv
import json
import logging
import signal
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from tests.training.toy_training import CPU_CONTEXT, has_equal_weights
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.training.job import TrainingJob, run_training_job
from voxrepro.training.updater import ParameterUpdater
from voxrepro.training.validation import RecognitionValidator


@pytest.fixture(name="run_job")
def create_job_runner(tmp_path, toy_setup, monkeypatch, caplog):
    """Return a function that runs a job in `tmp_path / name`, and returns its weights, history and executed steps."""
    caplog.set_level(logging.DEBUG, "voxrepro")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    run_step = ParameterUpdater.run_step
    learning_rates = []

    def record_step(updater, step, step_learning_rates):
        learning_rates.append(step_learning_rates[0])
        return run_step(updater, step, step_learning_rates)

    monkeypatch.setattr(ParameterUpdater, "run_step", record_step)

    def run_job(name, prefix="same", **overrides):
        learning_rates.clear()
        directory = tmp_path / name
        bundle, data, config = toy_setup.build_components(**overrides)
        validator = RecognitionValidator(bundle, toy_setup.valid_dataset, SLUTask())
        history_path = directory / "history.json"
        remedy = "Add {added_count} epoch(s)."
        job = TrainingJob(bundle.model, data, validator, config, history_path, directory, warm_start_remedy=remedy)
        run = SimpleNamespace(
            resume_directory=directory / "checkpoints",
            finished_run_prefix=tmp_path / "finished" / prefix,
            log_directory=directory / "logs",
            check_ownership=lambda: None,
        )
        run_training_job(job, run, CPU_CONTEXT)
        return bundle.model.copy_trainable_state(), json.loads(history_path.read_bytes())["epochs"], [*learning_rates]

    return run_job


def read_curve(directory, name):
    with (directory / "plots" / "metrics" / f"{name}.tsv").open() as file:
        return [tuple(map(float, row)) for row in list(csv.reader(file, delimiter="\t"))[1:]]


def test_extended_newbob_run_equals_a_run_from_the_start(tmp_path, run_job):
    schedule = {"kind": "newbob"}
    run_job("short", epochs=2, schedule=schedule)
    weights, history, steps = run_job("extended", epochs=3, schedule=schedule)
    expected_weights, expected_history, expected_steps = run_job("fresh", "other", epochs=3, schedule=schedule)
    assert 3 * len(steps) == len(expected_steps)
    assert has_equal_weights(weights, expected_weights)
    assert history == expected_history
    for name in ("by_step/loss", "valid/loss"):
        assert read_curve(tmp_path / "extended", name) == read_curve(tmp_path / "fresh", name)

    _, history, steps = run_job("shorter", epochs=1, schedule=schedule)
    assert history == expected_history[:1]
    assert sorted(path.name for path in (tmp_path / "finished").iterdir()) == ["other-3", "same-1", "same-3"]


def test_cosine_run_restarts_and_logs_its_curves_examples_and_remedy(tmp_path, run_job):
    *_, short_steps = run_job("short", epochs=1)
    _, history, learning_rates = run_job("long", epochs=2)
    assert len(learning_rates) == 2 * len(short_steps)
    log_text = (tmp_path / "long/logs/train.log").read_text()
    assert "Add 1 epoch(s)." in log_text
    assert log_text.count("hypothesis: ") == 2 * 3

    curve = read_curve(tmp_path / "long", "by_step/lr")
    assert len(curve) >= 6
    assert curve == [(step, learning_rates[int(step) - 1]) for step, _ in curve]
    assert read_curve(tmp_path / "long", "train/loss") == [(1, history[0]["train/loss"]), (2, history[1]["train/loss"])]
    [events_path] = (tmp_path / "long/logs").glob("events.*")
    events = [event for event in EventFileLoader(str(events_path)).Load() if event.summary.value]
    assert [event.step for event in events if event.summary.value[0].tag == "by_step/lr"] == [step for step, _ in curve]
