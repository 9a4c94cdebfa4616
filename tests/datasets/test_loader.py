"""The batch loader and its worker processes."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch

from tests.utils.audio import generate_white_noise
from tests.utils.presets import ROOT
from voxrepro import UserError
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.datasets import loader
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import AudioDataset, TextDataset

CPU = torch.device("cpu")
# It prints the indices of its batches, without end. Like a training stage, it handles SIGTERM and SIGINT itself.
_SLOW_JOB_SCRIPT = """
import itertools, signal, time, torch
from voxrepro.datasets.loader import BatchLoader

class SlowDataset:
    def load_view(self, index, view):
        time.sleep(0.05)
        return torch.tensor([index])

signal.signal(signal.SIGTERM, lambda *_: None)
signal.signal(signal.SIGINT, lambda *_: None)
for batch in BatchLoader(SlowDataset(), torch.device("cpu"), 2).load_clean_batches([i] for i in itertools.count()):
    print(int(batch.data), flush=True)
"""


@dataclass
class ProcessIdDataset:
    """A dataset whose every input is the id of the process that loads it."""

    is_fatal: bool = False

    def load_view(self, index, view):
        if self.is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.tensor([os.getpid()])


def test_batches_are_independent_of_worker_count(tmp_path, augmenter):
    write_audio(tmp_path / "a.wav", generate_white_noise(1))
    dataset = AudioDataset([Utterance("a", "a.wav")], tmp_path, augmenter)
    batches = [[(0, view)] for view in range(4)]
    expected = list(BatchLoader(dataset, CPU, 0).load_batches(batches))
    actual = list(BatchLoader(dataset, CPU, 2).load_batches(batches))
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_workers_persist_across_epochs_and_after_an_abandoned_iterator():
    batch_loader = BatchLoader(ProcessIdDataset(), CPU, 2)
    next(batch_loader.load_clean_batches([[0]] * 9))
    process_ids = {int(batch.data) for _ in range(5) for batch in batch_loader.load_clean_batches([[0]] * 9)}
    assert len(process_ids) <= 2
    assert os.getpid() not in process_ids


def test_text_is_loaded_without_workers():
    dataset = TextDataset([Utterance("a", text="dim")] * 500, lambda text: torch.ones(len(text)))
    batch_loader = BatchLoader(dataset, CPU, 4)
    assert batch_loader.worker_count == 0
    assert len(list(batch_loader.load_clean_batches([[499]]))) == 1


def test_batches_are_unchanged_without_enough_shared_memory(tmp_path, monkeypatch):
    write_audio(tmp_path / "a.wav", generate_white_noise(1))
    dataset = AudioDataset([Utterance("a", "a.wav")], tmp_path)
    [expected] = BatchLoader(dataset, CPU, 0).load_clean_batches([[0, 0]])
    monkeypatch.setattr(loader, "_MIN_SHARED_MEMORY_BYTES", 2**62)
    [actual] = BatchLoader(dataset, CPU, 1).load_clean_batches([[0, 0]])
    assert not actual.data.is_shared()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_user_error_in_a_worker_propagates_without_a_traceback_prefix(tmp_path):
    dataset = AudioDataset([Utterance("a", "missing.wav")], tmp_path)
    with pytest.raises(UserError, match=r"^\S*missing\.wav is not a file"):
        list(BatchLoader(dataset, CPU, 1).load_clean_batches([[0]]))


def test_killed_worker_is_a_user_error_that_names_the_setting():
    with pytest.raises(UserError, match=r"train\.workers"):
        list(BatchLoader(ProcessIdDataset(is_fatal=True), CPU, 2).load_clean_batches([[0]]))


def test_workers_survive_signals_to_the_process_group_and_exit_with_their_parent():
    """One job serves all three signals, because it takes seconds to import torch."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", _SLOW_JOB_SCRIPT], cwd=ROOT, **options) as job:
        try:
            lines = [job.stdout.readline() for _ in range(4)]
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                os.killpg(job.pid, signal_number)
                lines += [job.stdout.readline() for _ in range(26)]
        finally:
            job.kill()
        # It returns once no worker holds the pipe. After its grace period, SIGTERM alone would end the workers.
        job.communicate(timeout=loader._SIGTERM_GRACE_SECONDS / 2)
    assert lines == [f"{index}\n" for index in range(56)]
    assert job.returncode == -signal.SIGKILL
