"""Timing a call."""

import statistics
import time
from collections.abc import Callable

import torch


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of a call, including the GPU kernels that it queues."""
    synchronize: Callable[[], None] = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    synchronize()
    start_time = time.perf_counter()
    function()
    synchronize()
    return time.perf_counter() - start_time


def measure_median_seconds(function: Callable[[], object]) -> float:
    """Return the median duration of up to 7 calls, or of fewer once they have taken 5 s."""
    durations: list[float] = []
    while len(durations) < 7 and sum(durations) < 5:
        durations.append(measure_seconds(function))
    return statistics.median(durations)
