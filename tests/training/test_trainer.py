"""The training loop: convergence, exact resume, and the selection and averaging of epochs."""

from dataclasses import replace

import pytest
import torch

from tests.training.toy_training import ADADELTA_SETTINGS, SimulatedKill, create_kill_callbacks, has_equal_weights
from tests.utils.factories import TINY_MODEL
from tests.utils.graph_emulation import DEVICE_TYPES, select_graph_device  # noqa: F401
from voxrepro.nn.core.device import resolve_dtype
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.trainer import TrainerCallbacks
from voxrepro.training.validation import RecognitionValidator

CTC_UNTIL_EPOCH_2 = TINY_MODEL | {"ctc_weight": 0.5, "ctc_last_epoch": 2}


def override_validation(monkeypatch, scores):
    """Make each validation return the next (exact_match, loss). Return a list that collects the validated weights."""
    validated_weights = []

    def run_validation(validator, *_):
        exact_match, loss = scores[len(validated_weights)]
        validated_weights.append(validator.bundle.model.copy_trainable_state())
        return {"exact_match": exact_match, "loss": loss}

    monkeypatch.setattr(RecognitionValidator, "run_validation", run_validation)
    return validated_weights


def list_train_losses(state):
    return [metrics["train/loss"] for metrics in state.history]


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
def test_training_converges_on_the_beep_corpus(tmp_path, toy_setup, device_type, precision):
    device = torch.device(device_type)
    if precision == "auto" and resolve_dtype(device, precision) != torch.bfloat16:
        pytest.skip("without bf16 hardware, auto is the same as fp32 or fp16")
    _, state = toy_setup.train_model(tmp_path, device=device, epochs=14, lr=0.02, precision=precision)
    [best_epoch] = state.best_weights
    assert state.history[0]["valid/exact_match"] < 50
    assert state.history[best_epoch - 1]["valid/exact_match"] == 100


@pytest.mark.parametrize(
    "overrides",
    [{}, {"accumulate": 2, "schedule": {"kind": "newbob"}, "precision": "auto"}, ADADELTA_SETTINGS | {"average": 2}],
    ids=["default", "accumulate_newbob", "adadelta_average"],
)
def test_repeatedly_killed_run_equals_an_uninterrupted_run(tmp_path, toy_setup, overrides):
    expected_weights, expected_state = toy_setup.train_model(tmp_path / "uninterrupted", **overrides)
    last_step = expected_state.step
    steps_per_epoch = last_step // 3
    for step in (2, steps_per_epoch + 1, steps_per_epoch + 3, last_step):
        with pytest.raises(SimulatedKill):
            toy_setup.train_model(tmp_path / "killed", create_kill_callbacks(step), checkpoint_seconds=0, **overrides)

    resumed_steps = []
    reported_history = []
    callbacks = TrainerCallbacks(lambda label, step, total: resumed_steps.append(step), reported_history.append)
    actual_weights, _ = toy_setup.train_model(tmp_path / "killed", callbacks, **overrides)
    assert resumed_steps == [last_step]
    assert has_equal_weights(actual_weights, expected_weights)
    assert reported_history == expected_state.history
    assert len(list((tmp_path / "killed").iterdir())) == 2


@pytest.mark.parametrize(
    "overrides", [{"accumulate": 2}, ADADELTA_SETTINGS, {"precision": "fp16"}], ids=["accumulate", "adadelta", "fp16"]
)
def test_resumed_run_with_graphs_equals_an_uninterrupted_eager_run(tmp_path, toy_setup, monkeypatch, device, overrides):
    options = {"model_settings": CTC_UNTIL_EPOCH_2, "device": device, "epochs": 4} | overrides
    with pytest.raises(SimulatedKill):
        toy_setup.train_model(tmp_path / "killed", create_kill_callbacks(9), checkpoint_seconds=0, **options)
    _, actual_state = toy_setup.train_model(tmp_path / "killed", **options)
    monkeypatch.setattr("voxrepro.nn.core.cuda_graphs._MAX_GRAPH_COUNT", 0)  # eager, with the same padded shapes
    _, expected_state = toy_setup.train_model(tmp_path / "uninterrupted", **options)
    tolerance = 0 if device.type == "cpu" else 0.01
    assert list_train_losses(actual_state) == pytest.approx(list_train_losses(expected_state), rel=tolerance)


def test_stop_event_saves_a_checkpoint_before_interrupting(tmp_path, toy_setup):
    def stop_at_step_4(label, step, total_steps):
        if step == 4:
            callbacks.stop_event.set()

    callbacks = TrainerCallbacks(stop_at_step_4)
    with pytest.raises(KeyboardInterrupt):
        toy_setup.train_model(tmp_path, callbacks)
    assert CheckpointStore(tmp_path).load_latest_checkpoint()["trainer"]["step"] == 4


def test_best_epoch_is_selected_by_metric_and_then_by_loss(tmp_path, toy_setup, monkeypatch):
    validated_weights = override_validation(monkeypatch, [(50, 0.1), (80, 0.9), (80, 0.5), (80, 0.7), (70, 0.2)])
    final_weights, state = toy_setup.train_model(tmp_path, epochs=5)
    assert list(state.best_weights) == [3]
    matches = [has_equal_weights(final_weights, weights) for weights in validated_weights]
    assert matches == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("average_scores", "expected_epochs"), [((70, 0.4), [3, 2]), ((85, 0.6), [3, 2]), ((70, 0.6), [3])]
)
def test_best_epochs_are_averaged_unless_both_metric_and_loss_get_worse(
    tmp_path, toy_setup, monkeypatch, average_scores, expected_epochs
):
    validated_weights = override_validation(monkeypatch, [(50, 0.1), (80, 0.9), (80, 0.5), (70, 0.2), average_scores])
    actual, state = toy_setup.train_model(tmp_path, epochs=4, average=2)
    assert list(state.best_weights) == expected_epochs
    epoch_weights = [validated_weights[epoch - 1] for epoch in expected_epochs]
    expected = {name: torch.stack([weights[name] for weights in epoch_weights]).mean(0) for name in actual}
    torch.testing.assert_close(actual, expected)


def test_ctc_head_is_updated_only_until_ctc_last_epoch(tmp_path, toy_setup, monkeypatch):
    biases = []
    run_validation = RecognitionValidator.run_validation

    def record_ctc_bias(validator, *arguments):
        biases.append(validator.bundle.model.ctc.bias.clone())
        return run_validation(validator, *arguments)

    monkeypatch.setattr(RecognitionValidator, "run_validation", record_ctc_bias)
    toy_setup.train_model(tmp_path, model_settings=CTC_UNTIL_EPOCH_2)
    assert not torch.equal(biases[0], biases[1])
    assert torch.equal(biases[1], biases[2])


def test_frontend_has_a_separate_learning_rate_and_resumes_exactly(tmp_path, toy_setup, encoders):
    toy_setup = replace(toy_setup, encoder_directory=encoders / "hubert", freeze="convolutions")
    overrides = {"frontend": {"lr": 1e-6, "schedule": {"kind": "newbob"}}}
    bundle, _, _ = toy_setup.build_components()
    initial_weights = bundle.model.copy_trainable_state()
    final_weights, state = toy_setup.train_model(tmp_path / "uninterrupted", **overrides)
    changes = {name: float((final_weights[name] - weight).abs().max()) for name, weight in initial_weights.items()}
    assert 0 < max(change for name, change in changes.items() if name.startswith("frontend.")) < 1e-4
    assert changes["decoder.output.weight"] > 1e-2
    assert state.history[0]["frontend_lr"] == 1e-6

    with pytest.raises(SimulatedKill):
        toy_setup.train_model(tmp_path / "killed", create_kill_callbacks(5), checkpoint_seconds=0, **overrides)
    resumed_weights, _ = toy_setup.train_model(tmp_path / "killed", **overrides)
    assert has_equal_weights(resumed_weights, final_weights)
