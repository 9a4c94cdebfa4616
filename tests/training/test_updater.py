"""The optimizer step: gradient accumulation, skipped steps and their monitoring, and graph replay."""

import pytest
import torch

from tests.training.toy_training import ADADELTA_SETTINGS, CPU_CONTEXT, has_equal_weights, run_step
from tests.utils.factories import TINY_MODEL
from tests.utils.graph_emulation import select_graph_device  # noqa: F401
from voxrepro import UserError
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.training.data import Batch, StepBatches
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.step_monitor import SkippedStepMonitor
from voxrepro.training.updater import ParameterUpdater

BATCH_NORM_MODEL = TINY_MODEL | {
    "encoder": {"kind": "crdnn", "channels": [2], "time_pool": [1], "layers": 1, "hidden": 4, "output": 4}
}
FEASIBLE_TARGET = [1, 2, 0]
INFEASIBLE_TARGET = [1] * 9 + [0]  # an utterance has 10 to 13 frames, and CTC needs 17 for nine equal tokens


def list_gradients(model):
    return [parameter.grad for parameter in model.parameters() if parameter.requires_grad]


def merge_batches(batches):
    inputs = pad_sequences([waveform for batch in batches for waveform in batch.inputs.unpad_sequences()])
    targets = pad_sequences([target for batch in batches for target in batch.targets.unpad_sequences()])
    return Batch(inputs, targets, [utterance_id for batch in batches for utterance_id in batch.ids])


def create_ctc_step(toy_setup, targets):
    """Return a model with a CTC head, its updater, and a step with `targets` for the utterances "a" and "b"."""
    bundle, data, config = toy_setup.build_components(TINY_MODEL | {"ctc_weight": 0.5})
    [batch] = next(data.iterate_steps(0)).batches
    inputs = pad_sequences(batch.inputs.unpad_sequences()[: len(targets)])
    batch = Batch(inputs, pad_sequences(list(map(torch.tensor, targets))), ["a", "b"][: len(targets)])
    step = StepBatches([batch], token_count=9, utterance_count=len(targets), audio_seconds=1)
    return bundle.model, ParameterUpdater(bundle.model, config, CPU_CONTEXT), step


def assert_fifth_skipped_step_raises(model, updater, step, message):
    """Also assert that the skipped steps change no weight and no statistic."""
    initial_weights = model.copy_trainable_state()
    monitor = SkippedStepMonitor()
    for _ in range(4):
        assert monitor.check_step(updater.run_step(step, [0.1])) is None
    with pytest.raises(UserError, match=message):
        monitor.check_step(updater.run_step(step, [0.1]))
    assert has_equal_weights(model.copy_trainable_state(), initial_weights)


def test_accumulated_gradients_equal_those_of_one_merged_batch(toy_setup):
    model_settings = TINY_MODEL | {
        section: {key: value for key, value in TINY_MODEL[section].items() if "dropout" not in key}
        for section in ("encoder", "decoder")
    }

    def compute_gradients(is_merged):
        bundle, data, config = toy_setup.build_components(model_settings, accumulate=3)
        step = next(data.iterate_steps(0))
        assert len(step.batches) == 3
        if is_merged:
            step = step._replace(batches=[merge_batches(step.batches)])
        ParameterUpdater(bundle.model.train(), config, CPU_CONTEXT).run_step(step, [0.1])
        return list_gradients(bundle.model)

    torch.testing.assert_close(compute_gradients(is_merged=False), compute_gradients(is_merged=True))


@pytest.mark.parametrize("overrides", [{}, ADADELTA_SETTINGS, {"precision": "fp16"}], ids=["adamw", "adadelta", "fp16"])
def test_nan_steps_are_skipped_and_logged_until_training_stops(toy_setup, caplog, overrides):
    bundle, data, config = toy_setup.build_components(BATCH_NORM_MODEL, **overrides)
    updater = ParameterUpdater(bundle.model.train(), config, CPU_CONTEXT)
    step = next(data.iterate_steps(0))
    step.batches[0].inputs.data[1] = torch.nan
    assert_fifth_skipped_step_raises(bundle.model, updater, step, "diverged")
    assert step.batches[0].ids[1] in caplog.text


def test_infeasible_ctc_target_has_no_gradient_and_is_logged_once(toy_setup, caplog):
    def compute_gradients(targets):
        model, updater, step = create_ctc_step(toy_setup, targets)
        monitor = SkippedStepMonitor()
        for _ in range(2):
            assert monitor.check_step(updater.run_step(step, [0])) > 0
        return list_gradients(model)

    expected = compute_gradients([FEASIBLE_TARGET])
    torch.testing.assert_close(compute_gradients([FEASIBLE_TARGET, INFEASIBLE_TARGET]), expected)
    assert caplog.text.count("more tokens than CTC has frames: b\n") == 1


def test_steps_of_infeasible_ctc_targets_are_skipped_until_training_stops(toy_setup):
    model, updater, step = create_ctc_step(toy_setup, [INFEASIBLE_TARGET])
    assert_fifth_skipped_step_raises(model, updater, step, "pool fewer frames")


@pytest.mark.parametrize("overrides", [{}, ADADELTA_SETTINGS], ids=["adamw", "adadelta"])
@pytest.mark.parametrize("nan_step_index", [1, 3], ids=["capture", "replay"])
def test_nan_step_is_skipped_under_graph_capture_and_replay(toy_setup, device, overrides, nan_step_index):
    bundle, data, config = toy_setup.build_components(BATCH_NORM_MODEL, device, **overrides)
    model = bundle.model.to(device).train()
    updater = ParameterUpdater(model, config, DistributedContext(device))
    for step_index in range(5):
        step = next(data.iterate_steps(0))
        is_nan_step = step_index == nan_step_index
        if is_nan_step:
            step.batches[0].inputs.data[0] = torch.nan
        previous_weights = model.copy_trainable_state()
        is_skipped = run_step(updater, step, [config.lr]) is None
        assert is_skipped == is_nan_step
        assert has_equal_weights(model.copy_trainable_state(), previous_weights) == is_nan_step
    assert updater.gradient_graphs.graph_count == 1
    assert updater.update_graphs.graph_count == 1


def test_out_of_memory_frees_the_graphs_and_retries_the_step(toy_setup, device, caplog):
    bundle, data, config = toy_setup.build_components(device=device)
    updater = ParameterUpdater(bundle.model.to(device).train(), config, DistributedContext(device))
    first_step, *later_steps = data.iterate_steps(0)
    for _ in range(2):
        updater.run_step(first_step, [config.lr])

    def raise_if_graphs_exist(*_):
        if updater.gradient_graphs.graph_count:
            raise torch.OutOfMemoryError

    bundle.model.register_forward_hook(raise_if_graphs_exist)
    assert None not in [run_step(updater, step, [config.lr]) for step in later_steps]
    assert "too little memory" in caplog.text
