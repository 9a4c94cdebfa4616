"""A training run as a stage performs it: its processes, checkpoints, signals, log and history."""

import json
import logging
import platform
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple, Protocol

import torch

from voxrepro.nn.core.device import report_out_of_memory, tune_process
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.training.audit_signals import AuditSignals
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.config import TrainConfig
from voxrepro.training.curves import STEP_GROUP, CurveWriter, open_dvclive_writer, open_tensorboard_writer
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext, init_process_group
from voxrepro.training.extension import FinishedRuns
from voxrepro.training.torchrun import is_torchrun_required, launch_processes
from voxrepro.training.trainer import EpochMetrics, Trainer, TrainerCallbacks, TrainerState
from voxrepro.training.validation import Validator
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.resume_state import lock_directory
from voxrepro.utils.terminal import copy_log_to_file, open_progress_bar, suppress_info_logs

log = logging.getLogger(__name__)

_LOG_FILE = "train.log"


class TrainingRun(Protocol):
    """The execution of a stage that trains: the locations of its unrecorded files."""

    @property
    def resume_directory(self) -> Path: ...

    @property
    def finished_run_prefix(self) -> Path: ...

    @property
    def log_directory(self) -> Path: ...

    def check_ownership(self) -> None: ...


class Baseline(NamedTuple):
    """The off-the-shelf model that a run starts from. It competes with the trained weights as epoch 0."""

    scores: dict[str, float]  # on the validation split
    validator: Validator  # of the trained model, on recordings, as the decode stage reads them


class TrainingJob(NamedTuple):
    """The components and output paths of one training run."""

    model: TrainableModel
    data: TrainingData
    validator: Validator
    config: TrainConfig
    history_path: Path
    curves_directory: Path | None = None
    section: str = "train"  # the key of `config` in the settings, for error messages
    warm_start_remedy: str = ""  # a sentence on how to train from the previous model's weights
    audit_signals: AuditSignals | None = None  # which the trainer fills in
    baseline: Baseline | None = None


def run_in_every_process(
    config: TrainConfig, module_arguments: Sequence[str], function: Callable[[DistributedContext], None]
) -> None:
    """Call `function`, or first relaunch as `python -m` with `module_arguments` if `config` sets several processes."""
    if is_torchrun_required(config):
        launch_processes(config, module_arguments)
        return
    tune_process()
    with init_process_group() as context:
        if not context.is_main_process:
            suppress_info_logs()
        function(context)


def run_training_job(job: TrainingJob, run: TrainingRun, context: DistributedContext) -> list[int]:
    """Train `job.model` or resume its training, and write the history. SIGINT and SIGTERM save a checkpoint first.

    Return the epochs whose weights the model has the mean of, the best first, or [0] if `job.baseline` is as good.
    """
    config = job.config
    checkpoints = CheckpointStore(run.resume_directory)
    finished_runs = FinishedRuns(run.finished_run_prefix, config)
    trainer = Trainer(job.model, job.data, job.validator, config, checkpoints, context, job.audit_signals)
    with ExitStack() as stack:
        callbacks = TrainerCallbacks()
        if context.is_main_process:
            stack.enter_context(lock_directory(run.resume_directory))
            stack.enter_context(copy_log_to_file(run.log_directory / _LOG_FILE))
            _log_settings(job, trainer.hardware)
            log.info(f"The full log is {run.log_directory / _LOG_FILE}")
            finished_runs.restore_checkpoint(checkpoints, job.warm_start_remedy)
            callbacks = _open_callbacks(job, run, stack)
        context.all_gather_objects(None)  # no process reads a checkpoint before the main one has the lock
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: callbacks.stop_event.set())
        with report_out_of_memory(f"Halve {job.section}.batch_seconds, and double {job.section}.accumulate"):
            state = trainer.train_model(callbacks)
        is_baseline_best = job.baseline and not _is_improvement(job.baseline, config, context)
        epochs = [0] if is_baseline_best else list(state.best_weights)
        if context.is_main_process:
            _write_history(job, state, epochs, run.resume_directory.name, trainer.hardware)
            finished_runs.store_checkpoint(checkpoints)
    return epochs


def _is_improvement(baseline: Baseline, config: TrainConfig, context: DistributedContext) -> bool:
    """Return whether the trained model, in fp32, beats `baseline` by `config.metric`. The other metrics break a tie."""
    scores = baseline.validator.run_validation(config, context)
    metric = config.metric
    log.info(f"valid {metric} is {scores[metric]:.2f} after training, and {baseline.scores[metric]:.2f} before it")
    names = [metric, *(name for name in baseline.scores if name in scores)]
    return [scores[name] for name in names] < [baseline.scores[name] for name in names]


def _open_callbacks(job: TrainingJob, run: TrainingRun, stack: ExitStack) -> TrainerCallbacks:
    """Return callbacks that draw the progress bar and write the curves, until `stack` is closed."""
    writers: list[CurveWriter] = [stack.enter_context(open_tensorboard_writer(run.log_directory))]
    if job.curves_directory:
        writers.append(stack.enter_context(open_dvclive_writer(job.curves_directory, run.check_ownership)))
    epochs = count(1)

    def write_points(position: int, metrics: EpochMetrics) -> None:
        run.check_ownership()
        for writer in writers:
            writer(position, metrics)

    return TrainerCallbacks(
        progress=stack.enter_context(open_progress_bar()),
        on_epoch_end=lambda metrics: write_points(next(epochs), metrics),
        on_window_end=lambda step, loss, lr: write_points(step, {f"{STEP_GROUP}/loss": loss, f"{STEP_GROUP}/lr": lr}),
    )


def _write_history(job: TrainingJob, state: TrainerState, epochs: list[int], run_name: str, hardware: str) -> None:
    selected_epochs = sorted(epochs)
    description = "the mean of epochs" if len(selected_epochs) > 1 else "epoch"
    log.info(
        f"Keeping {description} {', '.join(map(str, selected_epochs))}, the best by validation {job.config.metric}"
    )
    if epochs == [0]:
        log.warning("Training did not improve on the pretrained model, so that is saved, unchanged, as epoch 0.")
    history = {
        "run": run_name,
        "hardware": hardware,
        "software": f"Python {platform.python_version()} and torch {torch.__version__}",
        "best_epoch": epochs[0],
        "kept_epochs": selected_epochs,
        "epochs": state.history,
    }
    write_file_atomically(job.history_path, json.dumps(history, indent=2) + "\n")


def _log_settings(job: TrainingJob, hardware: str) -> None:
    config = job.config
    parameter_count = sum(parameter.numel() for parameter in job.model.parameters() if parameter.requires_grad)
    log.info(f"Training {parameter_count / 1e6:.1f}M parameters on {hardware}")
    if worker_count := job.data.loader.worker_count:
        log.info(f"Loading with {worker_count} worker(s)")
    log.info(
        f"lr {config.lr:g}, epochs {config.epochs}, seed {job.data.seed}, {job.data.steps_per_epoch} steps per epoch"
    )
    if config.frontend:
        log.info(f"The frontend has a separate lr of {config.frontend.lr:g}")
