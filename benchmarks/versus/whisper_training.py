"""The row train_whisper: asr_whisper's quick preset against transformers' Seq2SeqTrainer, on a random whisper-base."""

import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import tokenizers
import torch
import transformers

from benchmarks.timing import measure_seconds
from benchmarks.versus import corpus
from benchmarks.versus.cases import DEVICE, IS_GPU, Metrics, estimate_epoch_seconds
from voxrepro.config.base import read_yaml
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.manifest import Utterance
from voxrepro.datasets.bucketing import build_epoch_batches
from voxrepro.datasets.utterances import AudioDataset, get_durations
from voxrepro.nn.core.device import resolve_dtype
from voxrepro.nn.fine_tuning import PretrainedCheckpoint, build_pretrained_model, create_pretrained_tokenizer
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.model import ModelConfig
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.updater import ParameterUpdater

_MODEL_DIRECTORY = "whisper"
_TEXT_TOKEN_COUNT = 50257
_VOCAB_SIZE = 51865
_CONTROL_NAMES = ("startoftranscript", "en", "transcribe", "notimestamps")
_TOKENS_PER_SECOND = 5
_CPU_STEP_COUNT = 3  # of voxrepro
_BASELINE_BATCH_SIZE = 16 if IS_GPU else 2  # the guide has 16, at which one step takes minutes on a CPU
_BASELINE_WARMUP_STEP_COUNT = 3 if IS_GPU else 1
_BASELINE_STEP_COUNT = 12 if IS_GPU else 1


def write_whisper(data_directory: Path) -> None:
    """Write a model of whisper-base's size, whose tokenizer has one token for each letter."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(f"piece{token}" for token in range(len(letters), _TEXT_TOKEN_COUNT)), "<|endoftext|>"]
    tokenizer = transformers.WhisperTokenizer(vocab={piece: token for token, piece in enumerate(pieces)}, merges=[])
    tokenizer.add_tokens([f"<|{name}|>" for name in _CONTROL_NAMES], special_tokens=True)
    tokenizer.save_pretrained(data_directory / _MODEL_DIRECTORY)
    layer_sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    sizes = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in layer_sizes.items()}
    config: Any = transformers.AutoConfig.for_model("whisper", vocab_size=_VOCAB_SIZE, d_model=512, **sizes)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(data_directory / _MODEL_DIRECTORY)


def measure_voxrepro(data_directory: Path) -> Metrics:
    settings: Any = read_yaml(Path(__file__).parents[2] / "params/quick/asr_whisper.yaml")
    checkpoint = PretrainedCheckpoint(str(data_directory / _MODEL_DIRECTORY), Path())
    tokenizer = create_pretrained_tokenizer(checkpoint, "en", [], [], is_verbatim=True)
    frontend = load_pretrained_frontend(PretrainedConfig(**settings["frontend"] | {"model": checkpoint.name}))
    config = TrainConfig(**settings["train"])
    context = DistributedContext(DEVICE)
    dataset = AudioDataset(_generate_utterances(), data_directory)
    data = TrainingData(dataset, tokenizer, config, 0, False, context)
    model = build_pretrained_model(checkpoint, ModelConfig(**settings["model"]), frontend, tokenizer, data.length_stats)
    updater = ParameterUpdater(model.to(DEVICE).train(), config, context)

    def run_epoch() -> None:
        for step in data.iterate_steps(0):
            updater.run_step(step, [config.lr])

    if IS_GPU:
        run_epoch()  # captures the graphs
        epoch_seconds = measure_seconds(run_epoch)
    else:
        durations = get_durations(dataset)
        batches = build_epoch_batches(durations, data.batch_seconds, 0, 0)
        epoch_seconds = estimate_epoch_seconds(
            [len(batch) * max(durations[index] for index in batch) for batch in batches],
            _CPU_STEP_COUNT,
            lambda index: updater.run_step(next(data.iterate_steps(0, index)), [config.lr]),
        )
    return {"utterances_a_second": len(dataset.utterances) / epoch_seconds}


def measure_seq2seq_trainer(data_directory: Path, system: str) -> Metrics:
    """Return the throughput on precomputed features, as in Hugging Face's guide to fine-tuning Whisper.

    "shipped" has the guide's gradient checkpointing, and its fp16 on a GPU. "tuned" has voxrepro's precision instead.
    """
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(data_directory / _MODEL_DIRECTORY)
    tokenizer = transformers.AutoTokenizer.from_pretrained(data_directory / _MODEL_DIRECTORY)
    extractor = transformers.WhisperFeatureExtractor()
    step_count = _BASELINE_WARMUP_STEP_COUNT + _BASELINE_STEP_COUNT
    examples = [
        (
            extractor(utterance.read_waveform(data_directory), sampling_rate=SAMPLE_RATE).input_features[0],
            tokenizer(utterance.text).input_ids,
        )
        for utterance in _generate_utterances()[: step_count * _BASELINE_BATCH_SIZE]
    ]

    def collate_examples(batch: list[Any]) -> dict[str, torch.Tensor]:
        labels = [torch.tensor(tokens) for _, tokens in batch]
        return {
            "input_features": torch.stack([torch.as_tensor(features) for features, _ in batch]),
            "labels": torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100),
        }

    dtype = resolve_dtype(DEVICE, "auto") if system == "tuned" else torch.float16 if IS_GPU else torch.float32
    timer = _StepTimer()
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.Seq2SeqTrainingArguments(
            output_directory,
            per_device_train_batch_size=_BASELINE_BATCH_SIZE,
            learning_rate=1e-5,
            max_steps=step_count,
            activation_checkpointing=system == "shipped",
            fp16=dtype == torch.float16,
            bf16=dtype == torch.bfloat16,
            use_cpu=not IS_GPU,
            remove_unused_columns=False,
            save_strategy="no",
            disable_tqdm=True,
        )
        transformers.Seq2SeqTrainer(model, arguments, collate_examples, examples, callbacks=[timer]).train()
    seconds = timer.times[-1] - timer.times[_BASELINE_WARMUP_STEP_COUNT - 1]
    return {"utterances_a_second": _BASELINE_STEP_COUNT * _BASELINE_BATCH_SIZE / seconds}


class _StepTimer(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.times: list[float] = []
        self.on_step_end = self._record_time

    def _record_time(self, *arguments: Any, **options: Any) -> None:
        if IS_GPU:
            torch.cuda.synchronize()
        self.times.append(perf_counter())


def _generate_utterances() -> list[Utterance]:
    """Return utterances with SLURP's durations, and with as many letters as Whisper would have tokens."""
    return [
        replace(utterance, text=utterance.text[: round(_TOKENS_PER_SECOND * utterance.seconds)])
        for utterance in corpus.generate_utterances("slurp", 2000)
    ]
