"""Training in two processes."""

import os
import re
import signal
import socket
import sys
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

from tests.utils.corpus_fixtures import write_beep_table
from tests.utils.factories import TINY_MODEL
from tests.utils.project import create_project

MODEL_WITHOUT_DROPOUT = TINY_MODEL | {
    module: {key: value for key, value in TINY_MODEL[module].items() if "dropout" not in key}
    for module in ("encoder", "decoder")
}
# Adam would turn the rounding error of a zero gradient into whole steps. Adadelta with this eps is nearly SGD.
TRAIN = {"optimizer": {"kind": "adadelta", "eps": 1e-2}, "lr": 1, "precision": "fp32", "checkpoint_seconds": 0}
TRAIN |= {"epochs": 8, "min_batches": 1, "batch_seconds": 3.1, "accumulate": 2, "processes": 2, "machines": 1}
TRAIN_STAGE = ("-m", "voxrepro.stages.train", "beeps")
PRESET = "params/quick/beeps.yaml"


@pytest.fixture(name="reference", scope="module")
def train_in_two_processes(tmp_path_factory, encoders, fork_server):
    project = create_project(tmp_path_factory.mktemp("distributed") / "project", fork_server)
    corpus = write_beep_table(project.root.parent, (("train", 24), ("valid", 13), ("test", 3)))
    project.run_voxrepro("add", "beeps", "--like=slurp_direct", f"--corpus={corpus}", "--preset=quick")
    sections = {"features": {"views": 2}, "train": TRAIN, "model": MODEL_WITHOUT_DROPOUT}
    project.shrink_preset("beeps", encoders / "whisper", **sections)
    log = project.run_dvc("repro", "beeps")
    project.commit_files()
    return SimpleNamespace(project=project, log=log, result=read_result(project))


@pytest.fixture(name="project")
def restore_project(reference):
    yield reference.project
    reference.project.run_command("git", "checkout", PRESET)


def read_result(project):
    weights = safetensors.torch.load((project.root / "models/beeps/model.safetensors").read_bytes())
    return weights, project.read_json("data/recipes/beeps/history.json")["epochs"]


def edit_settings(project, *replacements):
    for old, new in replacements:
        project.replace_text(PRESET, old, new)
    project.run_command("python", "-m", "voxrepro.stages.settings", "beeps")


def test_two_processes_with_unequal_shards_equal_one_process(project, reference):
    assert "2 processes" in reference.log
    assert reference.log.count("epoch 1/8") == 1
    edit_settings(project, ("processes: 2", "processes: 1"), ("accumulate: 2", "accumulate: 1"))
    with project.start_command("python", *TRAIN_STAGE) as process:
        # A step of the two processes has four batches. Their last step has one, so one process has none.
        assert re.search(r" 5 steps per epoch", next(line for line in process.stdout if " steps " in line))
        os.killpg(process.pid, signal.SIGKILL)
    edit_settings(project, ("accumulate: 1", "accumulate: 4"))
    project.run_command("python", *TRAIN_STAGE)
    torch.testing.assert_close(read_result(project), reference.result, atol=1e-3, rtol=1e-3)


def test_processes_save_together_on_sigterm_and_resume_to_the_same_weights(project, reference):
    edit_settings(project, ("checkpoint_seconds: 0", "checkpoint_seconds: 900"))
    with project.start_command(sys.executable, *TRAIN_STAGE) as process:
        assert any("epoch 1/8" in line for line in process.stdout)
        process.send_signal(signal.SIGTERM)
        output = process.stdout.read()
    assert "Saved at step" in output
    assert "Traceback" not in output
    assert re.search(r"Resuming at step \d of 16", project.run_command("python", *TRAIN_STAGE))
    torch.testing.assert_close(read_result(project), reference.result, atol=0, rtol=0)


def test_two_machines_under_slurm_equal_two_processes(project, reference, tmp_path, monkeypatch):
    edit_settings(project, ("processes: 2", "processes: 1"), ("machines: 1", "machines: 2"))
    assert "Slurm job" in project.run_command("python", *TRAIN_STAGE, succeeds=False)
    (tmp_path / "srun").write_text('#!/bin/sh\n[ "$1" = --nodes=2 ] && shift 2 && { "$@" & "$@" && wait $!; }\n')
    (tmp_path / "srun").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = {"SLURM_JOB_ID": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(listener.getsockname()[1])}
    job |= {"PET_LOCAL_ADDR": "127.0.0.1", "PATH": f"{tmp_path}:{project.environment['PATH']}"}
    monkeypatch.setattr(project, "environment", project.environment | job)
    project.run_command("python", *TRAIN_STAGE)
    torch.testing.assert_close(read_result(project), reference.result, atol=1e-4, rtol=1e-4)
