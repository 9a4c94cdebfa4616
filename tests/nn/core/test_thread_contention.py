"""The monitor of CPU contention. benchmarks/contention.py measures its effect."""

import subprocess
import sys
from pathlib import Path

import pytest

from voxrepro.nn.core import thread_contention

# It prints the process's thread count, relative to the initial one, after each simulated measurement.
PROGRAM = """
import os, threading, time
os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
import torch
from voxrepro.nn.core import thread_contention

torch.set_num_threads(2)
torch.ones(2**20)
steps = iter([(0, 0.07), (0, 0.5), (2, 0.07), (2, 0.01), (0, 0.5), (2, None)])
count_threads = lambda: len(os.listdir("/proc/self/task"))
initial_count = count_threads() + 1  # with the monitor

def measure_delay():
    expected_count, delay = next(steps)
    deadline = time.monotonic() + 20
    while count_threads() - initial_count != expected_count and time.monotonic() < deadline:
        time.sleep(0.01)
    print(count_threads() - initial_count, flush=True)
    return os._exit(0) if delay is None else delay

thread_contention._measure_delay = measure_delay
thread_contention.start_contention_monitor()
time.sleep(200)
"""

pytestmark = pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="no scheduler statistics")


def test_idle_team_exists_only_during_contention():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert output.split() == ["0", "0", "2", "2", "0", "2"]


def test_delay_excludes_threads_that_start_or_exit_during_the_interval(monkeypatch):
    samples = iter([{"kept": 5.0, "exited": 7.0}, {"kept": 5.0, "started": 9.0}])
    monkeypatch.setattr(thread_contention, "_read_delays", lambda: next(samples))
    monkeypatch.setattr(thread_contention, "_INTERVAL_SECONDS", 0.001)
    assert thread_contention._measure_delay() == 0
