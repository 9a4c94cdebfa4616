"""The GPU code path of every built-in recipe: static shapes, no host synchronization, and graph replay.

Each test with a `device` runs on a GPU, and on a CPU with emulated graphs.
"""

from contextlib import nullcontext

import pytest
import torch
from torch._subclasses import FakeTensorMode

from benchmarks.operators import OperatorTrace, simulate_device
from tests.recipes.recipe_cases import for_each_full_network, for_each_recipe, limit_encoder_depth
from tests.training.toy_training import CPU, run_step
from tests.utils import presets
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.factories import build_recipe_model
from tests.utils.graph_emulation import requires_cuda, select_graph_device, use_dynamic_shapes  # noqa: F401
from voxrepro import UserError
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.device import disable_tf32
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.layers.normalization import MaskedBatchNorm
from voxrepro.nn.model_io import load_model, save_model
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import Batch, StepBatches
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.updater import ParameterUpdater


def create_inputs(bundle, sizes, seed=0):
    """Return padded inputs and their texts. A size is a count of words, or of tenths of a second."""
    frontend = bundle.model.frontend
    if frontend.takes_text:
        words = ["dim", "lamp", "now"] * 20
        texts = [" ".join(words[seed : seed + size]) for size in sizes]
        return pad_sequences([frontend.tokenize_text(text) for text in texts]), texts
    return pad_waveforms(*(generate_white_noise(size / 10, seed + size) for size in sizes)), [""] * len(sizes)


def create_batch(bundle, sizes, seed=0):
    """Return a batch with random targets, of the length that the tagger requires."""
    generator = torch.Generator().manual_seed(seed)
    token_sequences = [torch.randint(1, len(bundle.tokenizer), [size + 1], generator=generator) for size in sizes]
    targets = pad_sequences([torch.nn.functional.pad(tokens, (0, 1)) for tokens in token_sequences])
    inputs, _ = create_inputs(bundle, sizes, seed)
    return Batch(inputs, targets, list(map(str, sizes)))


def create_labeled_pair(bundle, utterance):
    """Return a batch of two inputs that both have the target of `utterance`, and their texts."""
    frontend = bundle.model.frontend
    if frontend.takes_text:
        texts = [utterance.text] * 2
        inputs = pad_sequences([frontend.tokenize_text(text) for text in texts])
    else:
        texts = [""] * 2
        inputs = pad_waveforms(generate_white_noise(0.9), generate_white_noise(1.3))
    targets = pad_sequences([torch.tensor(bundle.tokenizer.encode_target(utterance))] * 2)
    return Batch(inputs, targets, ["a", "b"]), texts


def pad_batch(batch, sample_count=20_000, text_length=60, target_length=14):
    """Return the batch padded to one static shape, of 4 utterances."""
    is_audio = batch.inputs.data.ndim == 2
    inputs = batch.inputs.pad_to_shape(4, sample_count if is_audio else text_length, 1)
    return Batch(inputs, batch.targets.pad_to_shape(4, target_length, 0), batch.ids)


def move_batch(batch, device):
    return Batch(batch.inputs.to(device), batch.targets.to(device), batch.ids)


def load_recognizer(model_directory, settings, device):
    """Return an fp32 recognizer with a small language model, whose random weights are the same on every device."""
    bundle = load_model(model_directory)
    torch.manual_seed(0)
    language_model = LanguageModel(LanguageModelConfig(hidden=8), len(bundle.tokenizer)).eval()
    return Recognizer(bundle, DecodeConfig(**settings["decode"] | {"precision": "fp32"}), device, language_model)


def recognize_outputs(recognizer, inputs, texts):
    return [result.output for [result] in recognizer.recognize_batch(inputs, texts)]


def set_training_modules(model, module_types):
    """Put only `module_types` and the RNNs in training mode. cuDNN's LSTM has no gradient in evaluation mode."""
    for module in model.modules():
        module.training = isinstance(module, (*module_types, torch.nn.RNNBase))


def compute_training_results(model, batch):
    """Return the losses, the flat gradient and the buffers, with batch norm in training mode and no dropout."""
    set_training_modules(model, [MaskedBatchNorm])
    losses = model(batch.inputs, batch.targets, 0.1)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(losses.sum(), parameters)
    return losses.cpu(), torch.cat([gradient.flatten() for gradient in gradients]).cpu(), list(model.cpu().buffers())


@pytest.fixture(name="simulated_device", params=["meta", "fake_cuda"])
def create_simulated_device(request, monkeypatch):
    """Return a device whose tensors have no values to read on the host, a precision, and the mode that creates them.

    Both are needed: without a driver, autograd cannot run on fake CUDA tensors, and autocast does not support meta.
    """
    if request.param == "meta":
        return torch.device("meta"), "fp32", nullcontext()
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch.Tensor, "backward", lambda _: None)
        monkeypatch.setattr("torch.cuda.amp.common.amp_definitely_not_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    return torch.device("cuda", 0), "bf16", FakeTensorMode(allow_non_fake_inputs=True)


def assert_steps_can_be_captured(model, train_settings, batches, simulated_device):
    """Assert that `batches`, which have one shape, run the same operators and never synchronize with the host."""
    device, precision, tensor_mode = simulated_device
    config = TrainConfig(**train_settings | {"precision": precision})
    traces = []
    with tensor_mode, simulate_device(device):
        model._apply(lambda tensor: torch.empty(tensor.shape, dtype=tensor.dtype, device=device))
        updater = ParameterUpdater(model.train(), config, DistributedContext(device))
        for count, batch in enumerate(batches, start=1):
            batch = move_batch(batch, device)._replace(ids=["id"])  # the losses per id are selected outside the graphs
            step = StepBatches([batch], token_count=9 * count, utterance_count=count, audio_seconds=1)
            with OperatorTrace() as trace:
                updater.run_step(step, [config.lr / count, 1e-5])
            traces.append(trace)
    assert len(traces[0].operators) > 100
    assert traces[0].operators == traces[1].operators
    assert traces[0].synchronizations == []


@for_each_full_network
def test_batches_of_one_shape_run_the_same_operators_without_synchronization(
    tmp_path, encoders, simulated_device, name
):
    settings = limit_encoder_depth(presets.build_tiny_settings(name, "full", encoders))
    bundle, _ = build_recipe_model(settings, tmp_path, has_adapters=True)
    # Tracing is slow, and a recurrent layer repeats its operators for each frame, so the batches are short.
    lengths = {"sample_count": 5000, "text_length": 20, "target_length": 6}
    batches = [pad_batch(create_batch(bundle, sizes), **lengths) for sizes in [(3, 1), (1, 2, 2)]]
    assert_steps_can_be_captured(bundle.model, settings["train"], batches, simulated_device)


def test_language_model_trains_without_synchronization(simulated_device):
    settings = presets.read_settings("swbd_crdnn", "full")["language_model"]
    model = LanguageModel(LanguageModelConfig(**settings["network"] | {"hidden": 8}), 10)
    batches = []
    for lengths in [(3, 1), (1, 2, 2)]:
        inputs = pad_sequences([torch.empty(0)] * len(lengths)).pad_to_shape(4, 0, 0)
        targets = pad_sequences([torch.arange(length, -1, -1) for length in lengths]).pad_to_shape(4, 6, 0)
        batches.append(Batch(inputs, targets, []))
    assert_steps_can_be_captured(model, settings["train"], batches, simulated_device)


@for_each_full_network
def test_padding_to_a_static_shape_changes_no_loss_gradient_or_statistic(tmp_path, encoders, device, name):
    settings = presets.build_tiny_settings(name, "full", encoders)
    bundle, _ = build_recipe_model(settings, tmp_path)
    batch = create_batch(bundle, (9, 5))
    with disable_tf32():
        padded_batch = move_batch(pad_batch(batch), device)
        losses, gradient, buffers = compute_training_results(bundle.model.to(device), padded_batch)
    with use_dynamic_shapes():
        bundle, _ = build_recipe_model(settings, tmp_path)
        expected_losses, expected_gradient, expected_buffers = compute_training_results(bundle.model, batch)
    torch.testing.assert_close(losses, torch.cat([expected_losses, torch.zeros(2)]), rtol=1e-4, atol=0)
    assert (gradient - expected_gradient).norm() < 2e-3 * expected_gradient.norm()
    torch.testing.assert_close(buffers, expected_buffers, rtol=1e-4, atol=1e-4)


@for_each_full_network
def test_replayed_training_steps_equal_eager_steps(tmp_path, encoders, monkeypatch, device, name):
    settings = presets.build_tiny_settings(name, "full", encoders)
    config = TrainConfig(**settings["train"] | {"precision": "fp32" if device.type == "cpu" else "auto"})

    def compute_step_losses(use_graphs):
        monkeypatch.setenv("VOXREPRO_CUDA_GRAPHS", str(int(use_graphs)))
        bundle, _ = build_recipe_model(settings, tmp_path, has_adapters=True)
        updater = ParameterUpdater(bundle.model.to(device).train(), config, DistributedContext(device))
        losses = []
        for seed, sizes in enumerate([(9, 5, 7), (6, 8), (10, 9, 6, 5), (7,)]):
            batch = move_batch(pad_batch(create_batch(bundle, sizes, seed)), device)
            step = StepBatches([batch], token_count=20, utterance_count=len(sizes), audio_seconds=1)
            torch.manual_seed(seed)
            losses.append(run_step(updater, step, [config.lr * (1 + seed), 1e-4]))
        assert updater.gradient_graphs.graph_count == int(use_graphs)
        assert updater.update_graphs.graph_count == int(use_graphs)
        return losses

    expected = compute_step_losses(use_graphs=False)
    actual = compute_step_losses(use_graphs=True)
    assert actual == pytest.approx(expected, rel=1e-6 if device.type == "cpu" else 0.01)


@for_each_recipe
def test_replayed_search_equals_eager_search_on_a_cpu(tmp_path, encoders, device, name):
    settings = presets.build_tiny_settings(name, "full", encoders)
    bundle, _ = build_recipe_model(settings, tmp_path)
    save_model(tmp_path, bundle)
    batches = [create_inputs(bundle, sizes) for sizes in [(9, 5, 7, 3, 9), (4, 9, 8, 6, 2, 1)]]

    def recognize_batches(recognizer):
        return [result for inputs, texts in batches for [result] in recognizer.recognize_batch(inputs, texts)]

    recognizer = load_recognizer(tmp_path, settings, device)
    actual = recognize_batches(recognizer) + recognize_batches(recognizer)  # so that every signature recurs
    assert recognizer._search.graphs.graph_count > 0
    with use_dynamic_shapes():
        expected = 2 * recognize_batches(load_recognizer(tmp_path, settings, CPU))
    assert [result.output for result in actual] == [result.output for result in expected]
    expected_scores = [result.hypothesis.log_score for result in expected]
    assert [result.hypothesis.log_score for result in actual] == pytest.approx(expected_scores, abs=1e-3)


def test_out_of_memory_halves_the_decoding_batch(tmp_path, encoders):
    settings = presets.build_tiny_settings("timit_ctc", "full", encoders)
    bundle, utterances = build_recipe_model(settings, tmp_path)
    batch, texts = create_labeled_pair(bundle, utterances[0])
    recognizer = Recognizer(bundle, DecodeConfig(**settings["decode"]), CPU)
    expected = recognize_outputs(recognizer, batch.inputs, texts)

    def limit_batch_size(module, arguments):
        if len(arguments[0].data) > max_batch_size:
            raise torch.OutOfMemoryError

    bundle.model.frontend.register_forward_pre_hook(limit_batch_size)
    max_batch_size = 1
    assert recognize_outputs(recognizer, batch.inputs, texts) == expected
    max_batch_size = 0
    with pytest.raises(UserError, match="out of memory"):
        recognizer.recognize_batch(batch.inputs, texts)


@requires_cuda
@for_each_recipe
def test_cuda_outputs_and_mixed_precision_losses_match_a_cpu(tmp_path, encoders, name):
    settings = presets.build_tiny_settings(name, "full", encoders)
    bundle, utterances = build_recipe_model(settings, tmp_path)
    batch, texts = create_labeled_pair(bundle, utterances[0])
    save_model(tmp_path, bundle)
    gpu = torch.device("cuda")

    def compute_loss(device, precision):
        model = load_model(tmp_path).model.to(device)
        set_training_modules(model, [])
        config = TrainConfig(**settings["train"] | {"precision": precision})
        step = StepBatches([move_batch(batch, device)], token_count=9, utterance_count=2, audio_seconds=2)
        return run_step(ParameterUpdater(model, config, DistributedContext(device)), step, [1e-4, 1e-5])

    expected_outputs = recognize_outputs(load_recognizer(tmp_path, settings, CPU), batch.inputs, texts)
    assert recognize_outputs(load_recognizer(tmp_path, settings, gpu), batch.inputs, texts) == expected_outputs
    expected_loss = compute_loss(CPU, "fp32")
    assert expected_loss is not None
    losses = {precision: compute_loss(gpu, precision) for precision in ("bf16", "fp16")}
    assert losses == pytest.approx({"bf16": expected_loss, "fp16": expected_loss}, rel=0.03)
