"""The command line that starts a stage on each machine of a Slurm job."""

import sys

import pytest

from tests.training.toy_training import TRAIN_SETTINGS
from voxrepro.training.config import TrainConfig
from voxrepro.training.torchrun import launch_processes


@pytest.mark.parametrize(("cpu_count", "expected_options"), [("32", ["--cpus-per-task=32"]), ("", [])])
def test_srun_gets_the_cpus_per_task_of_the_job(tmp_path, monkeypatch, capfd, cpu_count, expected_options):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    for name, value in {"PATH": str(tmp_path), "SLURM_JOB_ID": "1", "SLURM_CPUS_PER_TASK": cpu_count}.items():
        monkeypatch.setenv(name, value)
    launch_processes(TrainConfig(**TRAIN_SETTINGS, machines=2), ["stages.train"])
    expected_arguments = ["--nodes=2", "--ntasks-per-node=1", *expected_options, sys.executable, "-m", "stages.train"]
    assert capfd.readouterr().out.splitlines() == expected_arguments
