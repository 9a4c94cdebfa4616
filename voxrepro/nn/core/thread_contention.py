"""Keeping torch's OpenMP threads from spinning while other processes compete for the CPUs.

In libgomp, a waiting thread polls 300,000 times before it sleeps, which is fastest on an idle machine. On a busy one,
it occupies the CPU that the awaited thread needs, and each operator then takes a scheduler time slice.

GOMP_SPINCOUNT is read only when the library loads. But, as its documentation says, the count drops to 100 while there
are more OpenMP threads than CPUs. So idle thread teams are held for as long as there is contention. No result changes.
"""

import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

_INTERVAL_SECONDS = 0.25
# The time that this process's threads spent runnable without a CPU, per second and per torch thread.
_MIN_CONTENDED_DELAY = 0.1
_MAX_UNCONTENDED_DELAY = 0.05
_MAX_TEAM_COUNT = 3  # a process that needs more uses under half of the CPUs, and so leaves room for other work
_ELEMENTS_PER_THREAD = 2**16  # above the grain size of torch's parallel loops


@cache
def start_contention_monitor() -> None:
    """Start the monitor's daemon thread, once. Only Linux has the scheduler statistics, and torch's libgomp."""
    thread_count = torch.get_num_threads()
    if thread_count > 1 and Path("/proc/self/schedstat").exists():
        # An idle team adds all its threads but the calling one to libgomp's count.
        team_count = max(len(os.sched_getaffinity(0)) - thread_count, 0) // (thread_count - 1) + 1
        if team_count <= _MAX_TEAM_COUNT:
            threading.Thread(target=_run_monitor, args=[team_count], daemon=True).start()


def _run_monitor(team_count: int) -> None:
    while True:
        while _measure_delay() < _MIN_CONTENDED_DELAY:
            pass
        release_event = threading.Event()
        for _ in range(team_count):
            threading.Thread(target=_keep_idle_team, args=[release_event], daemon=True).start()
        while _measure_delay() > _MAX_UNCONTENDED_DELAY:
            pass
        release_event.set()


def _keep_idle_team(release_event: threading.Event) -> None:
    """Run one parallel operator. libgomp keeps its team until this thread exits."""
    torch.ones(_ELEMENTS_PER_THREAD * torch.get_num_threads(), dtype=torch.uint8)
    release_event.wait()


def _measure_delay() -> float:
    """Sleep for one interval, and return the mean run-queue delay during it."""
    start_time = time.monotonic()
    initial_delays = _read_delays()
    time.sleep(_INTERVAL_SECONDS)
    delay_seconds = sum(delay - initial_delays.get(path, delay) for path, delay in _read_delays().items())
    return delay_seconds / (time.monotonic() - start_time) / torch.get_num_threads()


def _read_delays() -> dict[Path, float]:
    """Return each thread's total time on a run queue, in seconds."""
    delays = {}
    for path in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has exited
            delays[path] = int((path / "schedstat").read_text().split()[1]) / 1e9
    return delays
