"""Launching a stage as several processes: with torchrun on each machine, and with srun across machines."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence

import torch
from torch import distributed

from voxrepro.training.config import TrainConfig
from voxrepro.utils.errors import UserError

_RENDEZVOUS_VARIABLE = "VOXREPRO_RENDEZVOUS"  # set for the stage that srun starts on each machine


def is_torchrun_required(config: TrainConfig) -> bool:
    return config.processes * config.machines > 1 and not distributed.is_torchelastic_launched()


def launch_processes(config: TrainConfig, arguments: Sequence[str]) -> None:
    """Run `python -m` with `arguments` in every process, and return once all have succeeded."""
    if config.machines > 1 and _RENDEZVOUS_VARIABLE not in os.environ:
        _launch_srun(config.machines, arguments)
    else:
        _launch_torchrun(config, arguments)


def _launch_srun(machine_count: int, arguments: Sequence[str]) -> None:
    if "SLURM_JOB_ID" not in os.environ:
        raise UserError(
            f"train.machines is {machine_count}, but there is no Slurm job (SLURM_JOB_ID is unset). "
            "Submit the command with sbatch, or set train.machines to 1."
        )
    host = os.environ.get("MASTER_ADDR") or socket.gethostname()
    port = os.environ.get("MASTER_PORT") or 20_000 + int(os.environ["SLURM_JOB_ID"]) % 10_000
    options = [f"--nodes={machine_count}", "--ntasks-per-node=1"]
    if cpu_count := os.environ.get("SLURM_CPUS_PER_TASK"):  # srun does not inherit it in Slurm 22.05 to 23.02
        options.append(f"--cpus-per-task={cpu_count}")
    command = ["srun", *options, sys.executable, "-m", *arguments]
    environment = os.environ | {_RENDEZVOUS_VARIABLE: f"{host}:{port}"}
    exit_code = subprocess.run(command, env=environment, check=False).returncode
    if exit_code:
        sys.exit(exit_code)


def _launch_torchrun(config: TrainConfig, arguments: Sequence[str]) -> None:
    from torch.distributed import run as torchrun  # slow to import, and not needed for a single process
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    gpu_count = torch.cuda.device_count()
    if 0 < gpu_count < config.processes:
        raise UserError(
            f"train.processes is {config.processes}, but only {gpu_count} GPU(s) are visible. Lower train.processes."
        )
    os.environ.setdefault("OMP_NUM_THREADS", str(max(torch.get_num_threads() // config.processes, 1)))
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "300")  # seconds, for a large checkpoint on a slow disk
    options = [f"--nnodes={config.machines}", f"--nproc-per-node={config.processes}"]
    if config.machines > 1:
        options += ["--rdzv-backend=c10d", f"--rdzv-endpoint={os.environ[_RENDEZVOUS_VARIABLE]}"]
    else:
        options += ["--standalone", "--local-addr=127.0.0.1"]
    try:
        torchrun.main([*options, "--module", *arguments])
    except SignalException:
        raise KeyboardInterrupt from None
    except ChildFailedError:
        raise UserError("A training process has failed. See its error message above.") from None
