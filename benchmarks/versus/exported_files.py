"""The export_ rows: an exported file's size, start-up time, memory and speed, against faster-whisper's base in int8.

export_slurp_direct and export_slurp_whisper are the quick presets with untrained decoders, which run for as many steps
as a coffee order takes. export_asr_whisper is whisper-base. export_trained also scores a real model in both precisions:

    make bench ROWS=export_trained EXPORT_MODEL=models/coffee EXPORT_CORPUS=orders.csv

Both systems use all cores, or OMP_NUM_THREADS.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

import voxrepro
from benchmarks.transcription import load_faster_whisper
from benchmarks.versus import corpus
from benchmarks.versus.whisper_transcription import MISSING_WHISPER_MESSAGE, find_cached_whisper
from voxrepro.cli.corpus_evaluation import get_data_config
from voxrepro.config.base import read_yaml
from voxrepro.corpora.reading import read_corpus, select_format
from voxrepro.data.audio import SAMPLE_RATE, Waveform, write_audio
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.export.onnx_file import TracedModel
from voxrepro.export.validation import FP32, PRECISIONS, ValidationSet, list_precisions
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.loading import load_recognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.domain import DomainModel
from voxrepro.runtime.onnx_recognizer import create_recognizer
from voxrepro.scoring.factory import create_task
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.intent_slot import IntentSlotTokenizer
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig
from voxrepro.utils.hub import resolve_model_directory

_PRESET_DIRECTORY = Path(__file__).parents[2] / "params" / "quick"
_SENTENCE = "Can I get a large dark roast latte with some soy milk?"
_COMMAND_SECONDS = 3
_STEP_COUNT = 14
_CLIP_COUNT = 5
# ru_maxrss would include the memory of the parent process.
_PREDICT_SCRIPT = """
import atexit, pathlib
from voxrepro.cli.commands import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]))
main()
"""


def measure_export(row: str) -> dict[str, Any]:
    """Return the row's entry in the report."""
    if row == "export_trained" and not os.environ.keys() >= {"EXPORT_MODEL", "EXPORT_CORPUS"}:
        return {"skipped": "EXPORT_MODEL and EXPORT_CORPUS are not set"}
    if not (whisper_directory := find_cached_whisper()):
        return {"skipped": MISSING_WHISPER_MESSAGE}
    if row == "export_trained":
        recognizer, calibration = load_recognizer(
            resolve_model_directory(os.environ["EXPORT_MODEL"]), "cpu", is_fp32=True
        )
    elif row == "export_asr_whisper":
        recognizer, calibration = load_recognizer(whisper_directory, "cpu", "en")
    else:
        recognizer = _build_untrained_recognizer(row.removeprefix("export_"), whisper_directory)
        calibration = Calibration()

    start_time = time.process_time()
    model = TracedModel(recognizer, calibration)
    content = model.serialize_file(PRECISIONS[list_precisions(recognizer)[0]])
    report: dict[str, Any] = {"export_cpu_seconds": round(time.process_time() - start_time, 1)}
    report["file_mb"] = round(len(content) / 1e6, 1)
    if row == "export_trained":
        test_set = _read_test_set(recognizer, Path(os.environ["EXPORT_CORPUS"]))
        report |= _score_precisions(model, test_set)
        waveforms = _select_waveforms(recognizer, test_set)
    else:
        waveforms = _synthesize_commands()

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        path.write_bytes(content)
        write_audio(Path(directory, "command.wav"), waveforms[0])
        report["first_answer"] = _measure_command(path, Path(directory, "command.wav"))
        report["voxrepro"] = _time_calls(voxrepro.load(path).predict, waveforms)
        thread_count = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))
        language = recognizer.tokenizer.language or "en"
        transcribe = load_faster_whisper(whisper_directory, Path(directory, "ct2"), "int8", language, thread_count)
        report["faster_whisper_int8"] = _time_calls(transcribe, waveforms)
    speedups = {
        name: round(report["faster_whisper_int8"][key] / report["voxrepro"][key], 2)
        for name, key in (
            ("vs_faster_whisper_int8", "ms_a_clip"),
            ("vs_faster_whisper_int8_in_cpu_time", "cpu_ms_a_clip"),
        )
    }
    return speedups | report


def _build_untrained_recognizer(recipe: str, whisper_directory: Path) -> Recognizer:
    settings = read_yaml(_PRESET_DIRECTORY / f"{recipe}.yaml")
    frontend = load_pretrained_frontend(PretrainedConfig(**settings["frontend"] | {"model": str(whisper_directory)}))
    frontend.spec = frontend.spec.model_copy(update={"conditioner": WaveformConditioner()})
    piece_config = SentencePieceConfig(kind="bpe", size=100, coverage=1)
    tokenizer = IntentSlotTokenizer.train_vocabulary(corpus.generate_utterances("slurp", 100), piece_config)
    torch.manual_seed(0)
    model = SpeechModel(ModelConfig(**settings["model"]), frontend, len(tokenizer), LengthStats(target=_STEP_COUNT))
    model.get_parameter("decoder.output.bias").data[END] = -100  # so that the search takes every step
    config = DecodeConfig(**settings["decode"] | {"tokens_a_frame": 0, "precision": "fp32"})
    recognizer = Recognizer(ModelBundle(model, tokenizer), config, "cpu")
    embedding_size = 2 * (model.config.encoder.output if model.config.encoder else frontend.feature_dim)
    recognizer.domain_model = DomainModel.fit_statistics(torch.randn(20, embedding_size).numpy(), ["order"] * 20)
    return recognizer


def _synthesize_commands() -> list[Waveform]:
    synthesizer = Synthesizer()
    speeches = [
        synthesizer.synthesize_speech(_SENTENCE, voice, 175, 50) for voice in list_voices("train")[:_CLIP_COUNT]
    ]
    return [speech.waveform[: _COMMAND_SECONDS * SAMPLE_RATE] for speech in speeches]


def _read_test_set(recognizer: Recognizer, path: Path) -> ValidationSet:
    utterances = read_corpus([path], "audio")["test"]
    task = create_task(get_data_config(recognizer).target, select_format([path]).facts, None, utterances)
    return ValidationSet(utterances, get_audio_directory(path), task)


def _score_precisions(model: TracedModel, test_set: ValidationSet) -> dict[str, Any]:
    expected_outputs = test_set.decode_outputs(model.recognizer, "directory")
    report = {}
    for precision in (list_precisions(model.recognizer)[0], FP32):
        exported, _ = create_recognizer(model.serialize_file(PRECISIONS[precision]), Path(precision))
        comparison = test_set.compare_outputs(test_set.decode_outputs(exported, precision), expected_outputs)
        report[precision] = comparison.format_summary()
    return report


def _select_waveforms(recognizer: Recognizer, test_set: ValidationSet) -> list[Waveform]:
    """Return all clips for a transcriber, and else those whose speech is nearest to `_COMMAND_SECONDS`."""
    waveforms = [utterance.read_waveform(test_set.audio_directory) for utterance in test_set.utterances]
    if recognizer.is_transcriber:
        return waveforms
    trim_silence = WaveformConditioner().transform_waveform
    waveforms.sort(key=lambda waveform: abs(len(trim_silence(waveform)) / SAMPLE_RATE - _COMMAND_SECONDS))
    return waveforms[:_CLIP_COUNT]


def _measure_command(model_path: Path, audio_path: Path) -> dict[str, float]:
    """Return the median times of `voxrepro predict`, from its start to its exit, and its peak memory."""
    command = [sys.executable, "-c", _PREDICT_SCRIPT, "predict", str(model_path), str(audio_path)]
    run_command = partial(subprocess.run, command, capture_output=True, text=True, check=True)
    peak_kibibytes = int(run_command().stdout.split()[-1])
    seconds = []
    cpu_seconds = []
    for _ in range(3):
        start_times = os.times()
        run_command()
        end_times = os.times()
        seconds.append(end_times.elapsed - start_times.elapsed)
        cpu_seconds.append(sum(end_times[2:4]) - sum(start_times[2:4]))  # the children's user and system time
    return {
        "seconds": round(statistics.median(seconds), 2),
        "cpu_seconds": round(statistics.median(cpu_seconds), 2),
        "peak_mb": round(1024 * peak_kibibytes / 1e6),
    }


def _time_calls(function: Callable[[Waveform], object], waveforms: Sequence[Waveform]) -> dict[str, float]:
    """Return the mean times, after one call to warm up."""
    function(waveforms[0])
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    for waveform in waveforms:
        function(waveform)
    return {
        "ms_a_clip": round(1000 * (time.perf_counter() - start_time) / len(waveforms), 1),
        "cpu_ms_a_clip": round(1000 * (time.process_time() - start_cpu_time) / len(waveforms), 1),
    }
