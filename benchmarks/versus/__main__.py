"""Measure each case on each system, in a separate process: python -m benchmarks.versus OUT.json [ROW...]

A ROW is the name of a case. The systems are voxrepro and the baselines: SpeechBrain, or for Whisper, transformers
and faster-whisper. It needs neither DVC nor a network, and uses a GPU if there is one.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks.versus import corpus
from benchmarks.versus.cases import CASES, DEVICE, IS_GPU, Metrics
from voxrepro.nn.core.device import describe_hardware, resolve_dtype, tune_process

_JIT_CASE_NAMES = ("train_timit_crdnn",)  # those whose SpeechBrain recipe lists modules for --jit
_EXPORT_ROWS = ("export_slurp_direct", "export_slurp_whisper", "export_asr_whisper", "export_trained")
_ROWS = (*CASES, "train_whisper", "transcribe_whisper", *_EXPORT_ROWS)


def list_baselines(case_name: str) -> list[str]:
    """Return the names of the SpeechBrain configurations to measure."""
    has_torchscript = hasattr(torch.jit, "script")  # torch 2.16 has no TorchScript
    if IS_GPU and case_name in _JIT_CASE_NAMES and has_torchscript:
        return ["shipped", "tuned", "shipped_jit", "tuned_jit"]
    return ["shipped", "tuned"]


def measure_system(case_name: str, system: str, data_directory: Path) -> Metrics:
    """Return the throughput and this process's peak memory. `system` is "voxrepro" or the name of a baseline.

    Only the runner of `system` is imported, so that the other adds nothing to the peak memory.
    """
    torch.manual_seed(0)
    if not system.startswith("shipped"):
        tune_process()
    if case_name == "train_whisper":
        from benchmarks.versus import whisper_training

        if system == "voxrepro":
            metrics = whisper_training.measure_voxrepro(data_directory)
        else:
            metrics = whisper_training.measure_seq2seq_trainer(data_directory, system)
    elif system == "voxrepro":
        from benchmarks.versus import voxrepro_runner

        case = CASES[case_name]
        if case.is_decoding:
            metrics = voxrepro_runner.measure_search(case, data_directory)
        else:
            metrics = voxrepro_runner.measure_training(case, data_directory)
    else:
        from benchmarks.versus import speechbrain_runner

        case = CASES[case_name]
        if case.is_decoding:
            metrics = speechbrain_runner.measure_search(case, system)
        else:
            metrics = speechbrain_runner.measure_training(case, data_directory, system)
    if IS_GPU:
        peak_bytes = torch.cuda.max_memory_reserved()
    else:
        peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {key: round(value, 3) for key, value in metrics.items()} | {"peak_mb": round(peak_bytes / 1e6)}


def count_operators_by_system(case_name: str, data_directory: Path) -> dict[str, Metrics]:
    from benchmarks.versus import speechbrain_runner, voxrepro_runner

    case = CASES[case_name]
    return {
        "voxrepro": voxrepro_runner.count_step_operators(case, data_directory),
        "shipped": speechbrain_runner.count_step_operators(case, data_directory),
    }


def write_encoder(model_type: str, data_directory: Path) -> None:
    """Write hubert-base or wav2vec2-large-lv60, with random weights, to the subdirectory `model_type`."""
    import transformers

    large_sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    lv60_options = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
    overrides = large_sizes | lv60_options if model_type == "wav2vec2" else {}
    config = transformers.AutoConfig.for_model(model_type, **overrides)
    transformers.AutoModel.from_config(config).save_pretrained(data_directory / model_type)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=True).save_pretrained(data_directory / model_type)


def run_in_new_process[Result](function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def measure_case(case_name: str, data_directory: Path) -> dict[str, Any]:
    """Return the case's entry in the report: voxrepro's speedup over each baseline, then each system's metrics."""
    if case_name == "transcribe_whisper":
        from benchmarks.versus.whisper_transcription import compare_transcription

        return run_in_new_process(compare_transcription)
    if case_name in _EXPORT_ROWS:
        if not all(map(find_spec, ("onnxruntime", "onnxscript", "faster_whisper"))):
            return {"skipped": "onnxruntime, onnxscript or faster-whisper is not installed"}
        from benchmarks.versus.exported_files import measure_export

        return run_in_new_process(measure_export, case_name)
    model_type = case_name.rpartition("_")[2]
    if model_type == "whisper":
        from benchmarks.versus.whisper_training import write_whisper

        run_in_new_process(write_whisper, data_directory)
    if model_type in ("wav2vec2", "hubert"):
        run_in_new_process(write_encoder, model_type, data_directory)
    baselines = list_baselines(case_name)
    metrics_by_system = {
        system: run_in_new_process(measure_system, case_name, system, data_directory)
        for system in ("voxrepro", *baselines)
    }
    throughputs = {system: metrics["utterances_a_second"] for system, metrics in metrics_by_system.items()}
    speedups = {f"vs_{baseline}": round(throughputs["voxrepro"] / throughputs[baseline], 2) for baseline in baselines}
    if not IS_GPU and case_name in CASES:
        for system, counts in run_in_new_process(count_operators_by_system, case_name, data_directory).items():
            metrics_by_system[system] |= {key: round(count, 1) for key, count in counts.items()}
    return {"vs_fastest": min(speedups.values())} | speedups | metrics_by_system


def main(output_path: Path, case_names: list[str]) -> None:
    os.environ |= {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "0"}
    multiprocessing.set_forkserver_preload(["torch._dynamo"])
    report: dict[str, Any] = {
        "machine": describe_hardware(DEVICE, resolve_dtype(DEVICE, "auto")),
        "versions": {package: version(package) for package in ("torch", "speechbrain")},
    }
    with tempfile.TemporaryDirectory() as data_directory:
        corpus.write_audio_files(Path(data_directory))
        for case_name in case_names:
            report[case_name] = measure_case(case_name, Path(data_directory))
            print(case_name, json.dumps(report[case_name]), flush=True)
            output_path.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(_ROWS) >= set(sys.argv[2:]):
        sys.exit(f"Usage: python -m benchmarks.versus OUT.json [ROW...]\nThe rows (default: all): {', '.join(_ROWS)}")
    from benchmarks.versus import __main__ as importable_module  # a child process unpickles functions by this name

    importable_module.main(Path(sys.argv[1]), sys.argv[2:] or list(_ROWS))
