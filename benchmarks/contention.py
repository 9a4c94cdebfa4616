"""Time two-thread training alone and beside a busy process: taskset -c 0,1 python -m benchmarks.contention [STEPS]

It trains the network of slurp_direct's quick preset on random features, first with OpenMP's default spinning and then
with the stages' contention monitor. Run it on an otherwise idle machine.
"""

import subprocess
import sys
import time
import zlib
from pathlib import Path

import torch

from voxrepro.config.base import read_yaml
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.core.thread_contention import start_contention_monitor
from voxrepro.nn.model import ModelConfig

_PRESET_PATH = Path(__file__).parents[1] / "params/quick/slurp_direct.yaml"
_DEFAULT_STEP_COUNT = 60
_BATCH_SIZE = 14
_FRAME_COUNT = 26
_FEATURE_DIM = 512
_TARGET_LENGTH = 12
_VOCAB_SIZE = 800


def measure_training(step_count: int) -> str:
    """Return the speed, and a checksum of the resulting weights."""
    config = ModelConfig(**read_yaml(_PRESET_PATH)["model"])
    assert config.encoder
    assert config.decoder
    torch.manual_seed(0)
    encoder = config.encoder.build_module(_FEATURE_DIM)
    decoder = config.decoder.build_module(config.encoder.output, _VOCAB_SIZE)
    parameters = [*encoder.parameters(), *decoder.parameters()]
    optimizer = torch.optim.AdamW(parameters, fused=True)
    features = pad_sequences(list(torch.randn(_BATCH_SIZE, _FRAME_COUNT, _FEATURE_DIM)))
    targets = pad_sequences(list(torch.randint(_VOCAB_SIZE, (_BATCH_SIZE, _TARGET_LENGTH))))
    start_time = time.perf_counter()
    for _ in range(step_count):
        optimizer.zero_grad()
        decoder.compute_losses(encoder(features), targets).mean().backward()
        optimizer.step()
    speed = step_count / (time.perf_counter() - start_time)
    checksum = zlib.crc32(torch.nn.utils.parameters_to_vector(parameters).detach().numpy().tobytes())
    return f"{speed:.1f} steps/s, weights {checksum:08x}"


def compare_speeds(label: str, step_count: int) -> None:
    print(f"{label}, alone: {measure_training(step_count)}", flush=True)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            print(f"{label}, beside a busy process: {measure_training(step_count)}", flush=True)
        finally:
            busy_process.kill()


def main(step_count: int = _DEFAULT_STEP_COUNT) -> None:
    torch.set_num_threads(2)
    measure_training(1)  # warm-up
    compare_speeds("default", step_count)
    start_contention_monitor()
    compare_speeds("monitor", step_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
