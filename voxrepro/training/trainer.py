"""The training loop. A run that is stopped at any step and resumed ends with the weights of an uninterrupted run."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from threading import Event

import numpy as np
import torch
from torch import Tensor

from voxrepro.nn.core.device import describe_hardware, enable_autocast
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.training.audit_signals import AuditSignals
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.step_monitor import SkippedStepMonitor, StepResult
from voxrepro.training.updater import ParameterUpdater
from voxrepro.training.validation import Validator
from voxrepro.utils.progress import ProgressCallback, ignore_progress

log = logging.getLogger(__name__)

_STATISTICS_UTTERANCE_COUNT = 256  # from which the normalization statistics are estimated
_MAX_PENDING_RESULTS = 50  # on a GPU, where reading a step's result synchronizes with the host
_MAX_WINDOW_STEP_COUNT = 50  # the steps over which a point of the loss curve is averaged
_MIN_WINDOW_COUNT = 5  # per epoch
_MAX_PRINTED_EPOCH_COUNT = 10  # the log file has every epoch

EpochMetrics = dict[str, float]  # "lr", "train/loss", "valid/loss", "valid/exact_match", ...
StateDict = dict[str, Tensor]


@dataclass
class TrainerState:
    """The progress of a run. Checkpoints store these fields by name, so renaming one needs a new format version."""

    step: int = 0
    history: list[EpochMetrics] = field(default_factory=list)  # one entry for each completed epoch
    best_weights: dict[int, StateDict] = field(default_factory=dict)  # by epoch, counted from 1; the best comes first
    epoch_loss_sum: float = 0.0
    epoch_token_count: int = 0
    step_history: list[tuple[int, float, float]] = field(default_factory=list)  # each window's last step, loss and lr
    window_loss_sum: float = 0.0
    window_token_count: int = 0


@dataclass
class TrainerCallbacks:
    """The caller's interface to a running trainer. After a resume, it first receives the earlier windows and epochs."""

    progress: ProgressCallback = ignore_progress
    on_epoch_end: Callable[[EpochMetrics], None] = lambda metrics: None
    stop_event: Event = field(default_factory=Event)  # once set, the trainer saves and raises KeyboardInterrupt
    on_window_end: Callable[[int, float, float], None] = lambda step, loss, lr: None


class Trainer:
    """The loop over epochs and steps, with validation, checkpointing, and selection of the best epochs."""

    def __init__(
        self,
        model: TrainableModel,
        data: TrainingData,
        validator: Validator,
        config: TrainConfig,
        checkpoints: CheckpointStore,
        context: DistributedContext,
        audit_signals: AuditSignals | None = None,
    ) -> None:
        self._model = model.to(context.device)
        self._data = data
        self._validator = validator
        self._config = config
        self._checkpoints = checkpoints
        self._context = context
        self._audit_signals = audit_signals if context.is_main_process else None
        self._last_checkpoint_time = time.monotonic()
        self._updater = ParameterUpdater(self._model, config, context)
        self._monitor = SkippedStepMonitor()
        self._pending_results: list[StepResult] = []
        self._total_steps = config.epochs * data.steps_per_epoch
        self._window_step_count = min(math.ceil(data.steps_per_epoch / _MIN_WINDOW_COUNT), _MAX_WINDOW_STEP_COUNT)
        self._reported_window_count = 0
        self._state = TrainerState()
        self.hardware = describe_hardware(context.device, self._updater.dtype, context.world_size)

    def train_model(self, callbacks: TrainerCallbacks) -> TrainerState:
        """Train or resume, and return the final state. The model is left with the average of its `best_weights`."""
        if not self._load_checkpoint():
            with torch.no_grad(), self._enable_autocast():
                self._model.eval().fit_statistics(self._data.sample_inputs(_STATISTICS_UTTERANCE_COUNT))
        state = self._state
        self._report_windows(callbacks)
        for metrics in state.history:
            callbacks.on_epoch_end(metrics)
        while len(state.history) < self._config.epochs:
            self._train_epoch(callbacks)
        self._save_checkpoint()  # so that a kill after this point loses no training
        if len(state.best_weights) > 1 and self._validate_averaged_weights(callbacks.stop_event):
            return state
        best_epoch, weights = next(iter(state.best_weights.items()))
        self._model.load_state_dict(weights, strict=False)
        return replace(state, best_weights={best_epoch: weights})

    def _validate_averaged_weights(self, stop_event: Event) -> bool:
        """Load the average of the best epochs. Return False if it is worse than the best one in both metric and loss.

        The average of distant epochs can be poor, but one score on a small validation set is too noisy to show that.
        """
        self._model.start_epoch(self._config.epochs)  # the mode after an uninterrupted run
        state_dicts = list(self._state.best_weights.values())
        average = {name: sum(weights[name] for weights in state_dicts) / len(state_dicts) for name in state_dicts[0]}
        self._model.load_state_dict(average, strict=False)
        metrics = self._run_validation(stop_event)
        metric = self._config.metric
        log.info(f"The mean of the best {len(state_dicts)} epochs has valid {metric} {metrics[f'valid/{metric}']:.1f}")
        best_epoch = next(iter(self._state.best_weights))
        error_rate, loss = self._get_ranking_key(metrics)
        best_error_rate, best_loss = self._get_ranking_key(self._state.history[best_epoch - 1])
        return error_rate <= best_error_rate or loss <= best_loss

    def _train_epoch(self, callbacks: TrainerCallbacks) -> None:
        state = self._state
        epoch_index = len(state.history)
        start_time = time.monotonic()
        first_step = state.step
        audio_seconds = 0.0
        utterance_count = 0
        progress_label = f"Epoch {epoch_index + 1} of {self._config.epochs}"
        if state.history:
            progress_label += f" ({self._format_epoch_metrics()})"
        self._model.train().start_epoch(epoch_index + 1)
        for step in self._data.iterate_steps(epoch_index, first_step - epoch_index * self._data.steps_per_epoch):
            self._set_step_seed()
            self._pending_results.append(self._updater.run_step(step, self._compute_learning_rates(state.step)))
            state.step += 1
            audio_seconds += step.audio_seconds
            utterance_count += step.utterance_count
            if self._context.device.type == "cpu" or len(self._pending_results) >= _MAX_PENDING_RESULTS:
                self._process_pending_results()
                self._report_windows(callbacks)
            callbacks.progress(progress_label, state.step, self._total_steps)
            if self._sync_stop_flag(callbacks.stop_event):
                break
            self._save_checkpoint_if_due(is_stopping=False)
        self._process_pending_results()
        self._report_windows(callbacks)
        self._save_checkpoint_if_due(self._sync_stop_flag(callbacks.stop_event))
        training_seconds = time.monotonic() - start_time
        if audio_seconds:
            throughput = f"{audio_seconds / training_seconds:.0f} audio s/s"
        else:
            throughput = f"{utterance_count / training_seconds:.0f} sentences/s"
        callbacks.on_epoch_end(self._finish_epoch(callbacks.stop_event))
        self._log_epoch(throughput, (time.monotonic() - start_time) / max(state.step - first_step, 1))
        self._save_checkpoint_if_due(self._sync_stop_flag(callbacks.stop_event))

    def _set_step_seed(self) -> None:
        """Make dropout depend only on the seed, the step and the rank, so that a checkpoint needs no RNG state."""
        seed_sequence = np.random.SeedSequence([self._data.seed, self._state.step, self._context.rank])
        [seed] = seed_sequence.generate_state(1).tolist()
        torch.default_generator.manual_seed(seed)
        if self._context.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _process_pending_results(self) -> None:
        """Add the losses of the pending steps that were not skipped to the epoch's. This synchronizes with a GPU."""
        results = self._pending_results
        self._pending_results = []
        state = self._state
        for step, result in enumerate(results, start=state.step - len(results) + 1):
            loss = self._monitor.check_step(result)
            if self._audit_signals:
                self._audit_signals.record_step(result)
            if loss is not None:
                state.epoch_loss_sum += loss
                state.epoch_token_count += result.token_count
                state.window_loss_sum += loss
                state.window_token_count += result.token_count
            if step % self._window_step_count == 0 and state.window_token_count:
                mean_loss = state.window_loss_sum / state.window_token_count
                state.step_history.append((step, mean_loss, self._compute_learning_rates(step - 1)[0]))
                state.window_loss_sum = 0.0
                state.window_token_count = 0

    def _report_windows(self, callbacks: TrainerCallbacks) -> None:
        for window in self._state.step_history[self._reported_window_count :]:
            callbacks.on_window_end(*window)
        self._reported_window_count = len(self._state.step_history)

    def _compute_learning_rates(self, step: int) -> list[float]:
        """Return the learning rate at `step`, followed by the frontend's if that has a separate one."""
        error_rates = [self._get_error_rate(metrics) for metrics in self._state.history]
        return [
            lr_config.lr * lr_config.schedule.compute_scale(step, self._total_steps, error_rates)
            for lr_config in self._config.list_lr_configs()
        ]

    def _finish_epoch(self, stop_event: Event) -> EpochMetrics:
        """Validate, add the epoch to the history and to `best_weights` if it ranks there, and return its metrics."""
        state = self._state
        self._context.broadcast_tensors(list(self._model.buffers()))  # batch norm statistics differ between processes
        if self._context.world_size > 1:  # validation shards differ in length, so the stop flag cannot be synced there
            self._save_checkpoint()
        valid_metrics = self._run_validation(stop_event)
        metrics = dict(zip(("lr", "frontend_lr"), self._compute_learning_rates(state.step - 1), strict=False))
        metrics["train/loss"] = state.epoch_loss_sum / max(state.epoch_token_count, 1)
        metrics |= valid_metrics
        state.history.append(metrics)
        if self._audit_signals:
            self._audit_signals.record_epoch(self._model, metrics["valid/loss"])
        epochs = [*state.best_weights, len(state.history)]
        epochs.sort(key=lambda epoch: self._get_ranking_key(state.history[epoch - 1]))
        state.best_weights = {
            epoch: state.best_weights.get(epoch) or self._model.copy_trainable_state()
            for epoch in epochs[: self._config.average]
        }
        state.epoch_loss_sum = 0.0
        state.epoch_token_count = 0
        return metrics

    def _run_validation(self, stop_event: Event) -> EpochMetrics:
        def handle_progress(*_: object) -> None:
            self._save_checkpoint_if_due(is_stopping=self._context.world_size == 1 and stop_event.is_set())

        with self._enable_autocast():
            scores = self._validator.run_validation(self._config, self._context, handle_progress)
        return {f"valid/{name}": score for name, score in scores.items()}

    def _get_error_rate(self, metrics: EpochMetrics) -> float:
        return self._validator.get_error_rate(self._config.metric, metrics[f"valid/{self._config.metric}"])

    def _get_ranking_key(self, metrics: EpochMetrics) -> tuple[float, float]:
        """Return the error rate and the loss; lower is better. The loss breaks the frequent ties of a small set."""
        return self._get_error_rate(metrics), metrics["valid/loss"]

    def _format_epoch_metrics(self) -> str:
        metrics = self._state.history[-1]
        metric = self._config.metric
        return f"loss {metrics['train/loss']:.3f}  valid {metric} {metrics[f'valid/{metric}']:.1f}"

    def _log_epoch(self, throughput: str, step_seconds: float) -> None:
        """Log the epoch and its example hypotheses. The terminal shows evenly spaced epochs, with one example each."""
        epoch = len(self._state.history)
        epoch_count = self._config.epochs
        is_printed = epoch == 1 or (epoch_count - epoch) % math.ceil(epoch_count / _MAX_PRINTED_EPOCH_COUNT) == 0
        level = logging.INFO if is_printed else logging.DEBUG
        remaining_time = timedelta(seconds=round(step_seconds * (self._total_steps - self._state.step)))
        log.log(
            level, f"epoch {epoch}/{epoch_count}  {self._format_epoch_metrics()}  {throughput}  {remaining_time} left"
        )
        for index, example in enumerate(self._validator.examples):
            log.log(logging.DEBUG if index else level, f"  {example}")

    def _enable_autocast(self) -> AbstractContextManager[None]:
        return enable_autocast(self._context.device, self._updater.dtype)

    def _sync_stop_flag(self, stop_event: Event) -> bool:
        """Return whether `stop_event` is set in any process. Every process must call this at the same point."""
        return bool(self._context.all_reduce_tensor(torch.tensor(int(stop_event.is_set()))))

    def _save_checkpoint_if_due(self, is_stopping: bool) -> None:
        """Save if `checkpoint_seconds` have passed. If `is_stopping`, save and then raise KeyboardInterrupt."""
        if is_stopping or time.monotonic() - self._last_checkpoint_time >= self._config.checkpoint_seconds:
            self._save_checkpoint()
        if is_stopping:
            log.info("Saved at step %d of %d.", self._state.step, self._total_steps)
            raise KeyboardInterrupt

    def _save_checkpoint(self) -> None:
        self._process_pending_results()
        if self._context.is_main_process:
            checkpoint = {
                "trainer": vars(self._state),
                "model": self._model.copy_trainable_state(),
                "updater": self._updater.state_dict(),
                "audit_signals": self._audit_signals and vars(self._audit_signals),
            }
            self._checkpoints.save_checkpoint(self._state.step, checkpoint)
        self._last_checkpoint_time = time.monotonic()

    def _load_checkpoint(self) -> bool:
        """Restore the latest checkpoint, and return whether there was one."""
        checkpoint = self._checkpoints.load_latest_checkpoint()
        if checkpoint is None:
            return False
        self._state = TrainerState(**checkpoint["trainer"])
        self._model.load_state_dict(checkpoint["model"], strict=False)
        self._updater.load_state_dict(checkpoint["updater"])
        if self._audit_signals:
            vars(self._audit_signals).update(checkpoint["audit_signals"])
        log.info("Resuming at step %d of %d.", self._state.step, self._total_steps)
        return True
