"""The voxrepro runner: the package's own training step and beam search, at the settings of the full presets."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor

from benchmarks.operators import simulate_device
from benchmarks.timing import measure_median_seconds, measure_seconds
from benchmarks.versus import corpus
from benchmarks.versus.cases import (
    DEVICE,
    IS_GPU,
    Case,
    Metrics,
    count_operators,
    estimate_epoch_seconds,
    get_median_index,
)
from voxrepro.config.recipe import DataConfig
from voxrepro.corpora import get_format
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.manifest import Utterance
from voxrepro.datasets.augmentation import AudioClipSampler, AugmentConfig, WaveformAugmenter
from voxrepro.datasets.bucketing import build_epoch_batches
from voxrepro.datasets.utterances import AudioDataset, TextDataset, TrainingDataset, get_durations
from voxrepro.inference.beam_search import BeamSearch
from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.core.device import disable_tf32
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.decoders.attention_rnn import AttentionRNNDecoder
from voxrepro.nn.encoders.crdnn import CRDNNConfig
from voxrepro.nn.frontends.factory import FrontendConfig, create_frontend
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.speechbrain import SpeechBrainSpec
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer import TokenizerConfig, train_tokenizer
from voxrepro.tokenizer.base import END
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import StepBatches, TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.step_monitor import SkippedStepMonitor
from voxrepro.training.updater import ParameterUpdater

_PROFILED_STEP_COUNT = 12
_FRONTEND_LEARNING_RATE = 1e-5


def measure_training(case: Case, data_directory: Path) -> Metrics:
    """Return the training throughput. On a GPU, it includes graph capture, amortized over a run on the real corpus."""
    settings = case.settings
    utterance_count = len(case.utterances)
    data, updater = _build_training(case, data_directory, DEVICE)
    learning_rates = [settings["train"]["lr"], _FRONTEND_LEARNING_RATE]

    def run_steps(steps: Iterable[StepBatches]) -> None:
        # Reading a result synchronizes with the device, so every step is queued first.
        results = [updater.run_step(step, learning_rates) for step in steps]
        for result in results:
            loss = SkippedStepMonitor().check_step(result)
            assert loss is not None, "A training step was skipped, so the timing is invalid."

    if not IS_GPU:
        epoch_seconds = estimate_epoch_seconds(
            _compute_step_sizes(data, case),
            case.cpu_step_count,
            lambda index: run_steps([next(data.iterate_steps(0, index))]),
        )
        return {"utterances_a_second": utterance_count / epoch_seconds}

    def repeat_new_shapes() -> Iterator[StepBatches]:
        seen_shapes: set[object] = set()
        for step in data.iterate_steps(0):
            batch_shapes = {(batch.inputs.data.shape, batch.targets.data.shape) for batch in step.batches}
            if not seen_shapes.issuperset(batch_shapes):
                seen_shapes.update(batch_shapes)
                yield from (step, step)

    # The first pass captures a CUDA graph for each shape. The second replays them, as any later epoch does.
    setup_seconds = measure_seconds(lambda: run_steps(repeat_new_shapes()))
    epoch_seconds = measure_seconds(lambda: run_steps(data.iterate_steps(0)))
    replay_throughput = utterance_count / epoch_seconds
    setup_epochs = setup_seconds / (_get_real_utterance_count(case) / replay_throughput)

    stride = max(data.steps_per_epoch // _PROFILED_STEP_COUNT, 1)
    profiled_steps = list(islice(data.iterate_steps(0), 0, None, stride))
    graph_count = updater.gradient_graphs.graph_count
    kernel_seconds = _measure_kernel_seconds(lambda: run_steps(profiled_steps))
    wall_seconds = measure_seconds(lambda: run_steps(profiled_steps))
    return {
        "utterances_a_second": replay_throughput / (1 + setup_epochs / settings["train"]["epochs"]),
        "replayed_utterances_a_second": replay_throughput,
        "set_up_seconds": setup_seconds,
        "set_up_epochs": setup_epochs,
        "graphs": graph_count,
        "gpu_busy": kernel_seconds / wall_seconds,
    }


@torch.inference_mode()
@disable_tf32()
def measure_search(case: Case, data_directory: Path) -> Metrics:
    """Return the throughput of beam search, with one step per token of each target. No system has a language model."""
    search, encoded, max_lengths = _build_search(case, data_directory)
    for _ in range(4 if IS_GPU else 1):  # warm-up
        search.find_hypotheses(encoded, max_lengths)
    seconds = measure_median_seconds(lambda: search.find_hypotheses(encoded, max_lengths))
    metrics = {"utterances_a_second": len(max_lengths) / seconds}
    if IS_GPU:
        metrics["set_up_seconds"] = search.graphs.capture_seconds
    return metrics


def count_step_operators(case: Case, data_directory: Path) -> Metrics:
    """Return the operator counts of a search step or a training step on a GPU, in fp32."""
    if case.is_decoding:
        with torch.no_grad(), mock.patch("voxrepro.nn.core.device.DYNAMIC_SHAPE_DEVICE_TYPES", ()):
            search, encoded, max_lengths = _build_search(case, data_directory)
            search.graphs.is_enabled = False
            return count_operators(
                lambda: search.find_hypotheses(encoded, max_lengths), [*encoded, max_lengths], int(max_lengths.max())
            )
    device = torch.device("meta")
    with simulate_device(device):
        data, updater = _build_training(case, data_directory, device)
        step = next(data.iterate_steps(0, get_median_index(_compute_step_sizes(data, case))))
        return count_operators(lambda: updater.run_step(step, [1e-4, _FRONTEND_LEARNING_RATE]), [])


def _build_training(case: Case, data_directory: Path, device: torch.device) -> tuple[TrainingData, ParameterUpdater]:
    utterances = case.utterances
    settings = case.settings
    precision = "fp32" if device.type == "meta" else "auto"
    train_config = TrainConfig(**settings["train"] | {"precision": precision})
    augment_config = AugmentConfig(**settings["augment"])
    model, tokenizer = _build_untrained_model(case, data_directory)
    dataset: TrainingDataset
    if settings["data"]["input"] == "text":
        text_utterances = [
            Utterance(utterance.id, text=utterance.text, intent=utterance.intent, entities=utterance.entities)
            for utterance in utterances
        ]
        dataset = TextDataset(text_utterances, model.frontend.tokenize_text)
    else:
        clip_samplers = [_load_clip_sampler(name, data_directory / name) for name in ("noise", "rooms")]
        dataset = AudioDataset(utterances, data_directory, WaveformAugmenter(augment_config, *clip_samplers))
    distributed_context = DistributedContext(device)
    data = TrainingData(dataset, tokenizer, train_config, 0, augment_config.keep_clean, distributed_context)
    return data, ParameterUpdater(model.to(device).train(), train_config, distributed_context)


def _build_search(case: Case, data_directory: Path) -> tuple[BeamSearch, Padded, Tensor]:
    """Return the search, random encoder outputs (batch, frames, feature_dim), and the target lengths (batch,)."""
    bundle = _build_untrained_model(case, data_directory)
    model, tokenizer = bundle
    overrides = {"lm_weight": 0, "beam": case.beam, "ctc_weight": case.ctc_weight}
    config = DecodeConfig(
        **case.settings["decode"] | {key: value for key, value in overrides.items() if value is not None}
    )
    assert isinstance(model.decoder, AttentionRNNDecoder)
    assert model.config.encoder
    model.encoder = torch.nn.Identity()
    model.decoder.output.bias[END] = -1e4  # so that no hypothesis ends before its maximum length
    model.to(DEVICE).eval()
    utterances = case.select_decode_batch()
    feature_dim = model.config.encoder.output
    encoded = [torch.randn(int(utterance.seconds * case.frame_rate), feature_dim) for utterance in utterances]
    target_lengths = [len(tokenizer.encode_target(utterance) or []) for utterance in utterances]
    max_lengths = torch.tensor(target_lengths, device=DEVICE)
    search = BeamSearch(config.build_search_scorer(bundle), config, DEVICE)
    return search, pad_sequences(encoded).to(DEVICE), max_lengths


def _build_untrained_model(case: Case, data_directory: Path) -> ModelBundle:
    settings = case.settings
    utterances = case.utterances
    tokenizer = train_tokenizer(utterances, TokenizerConfig(settings["tokenizer"]), DataConfig(**settings["data"]))
    model_config = ModelConfig(**settings["model"])
    if case.is_decoding:  # the search runs neither the frontend nor the encoder, so both are minimal
        frontend = create_frontend(FrontendConfig(FbankConfig()), data_directory, [])
        assert model_config.encoder
        minimal_encoder = model_config.encoder.model_copy(update={"hidden": 1})
        model_config = model_config.model_copy(update={"encoder": minimal_encoder})
    elif case.recipe == "slurp_direct":  # the same frozen CRDNN as the baseline's
        crdnn_config = CRDNNConfig(**Case("swbd_crdnn").settings["model"]["encoder"])
        network_spec = SpeechBrainSpec(fbank=FbankConfig(), encoder=crdnn_config)
        frontend = Frontend(FrontendSpec(network=network_spec, frozen_steps=1))
    else:
        frontend_settings = settings["frontend"]
        if "model" in frontend_settings:  # the subdirectory of `data_directory` that has the random encoder
            frontend_settings["model"] = case.recipe.partition("_")[2]
        texts = [utterance.text for utterance in utterances]
        frontend = create_frontend(FrontendConfig(frontend_settings), data_directory, texts)
    return ModelBundle(SpeechModel(model_config, frontend, len(tokenizer), LengthStats(target=1)), tokenizer)


def _load_clip_sampler(format_name: str, corpus_directory: Path) -> AudioClipSampler:
    corpus_format = get_format(format_name)
    splits = read_corpus([corpus_directory], "audio", format_name=format_name)
    clips = prepare_splits(splits, corpus_directory, corpus_format.max_seconds)["train"]
    return AudioClipSampler(clips, corpus_directory)


def _get_real_utterance_count(case: Case) -> int:
    return corpus.CORPUS_STATS[case.settings["reference_corpus"]].epoch_utterance_count


def _compute_step_sizes(data: TrainingData, case: Case) -> list[float]:
    """Return the padded seconds of input in each step of the first epoch."""
    durations = get_durations(data.loader.dataset)
    batches = build_epoch_batches(durations, data.batch_seconds, 0, 0)
    batch_sizes = [len(batch) * max(durations[index] for index in batch) for batch in batches]
    return list(map(sum, batched(batch_sizes, case.settings["train"]["accumulate"])))


def _measure_kernel_seconds(function: Callable[[], object]) -> float:
    """Return the time during which at least one GPU kernel runs."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        measure_seconds(function)
    with tempfile.NamedTemporaryFile(suffix=".json") as trace_file:
        profile.export_chrome_trace(trace_file.name)
        events = json.loads(Path(trace_file.name).read_bytes())["traceEvents"]
    busy_microseconds = 0.0
    busy_until = 0.0
    for start, duration in sorted((event["ts"], event["dur"]) for event in events if event.get("cat") == "kernel"):
        busy_microseconds += max(start + duration - max(start, busy_until), 0)
        busy_until = max(busy_until, start + duration)
    return busy_microseconds / 1e6
