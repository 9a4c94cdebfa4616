"""Atomic writes when the disk is full."""

import resource
import signal
from contextlib import contextmanager

import pytest
import torch

from tests.utils.audio import generate_white_noise
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance, write_manifest
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.utils import terminal
from voxrepro.utils.terminal import handle_user_errors


@contextmanager
def simulate_full_disk():
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
        signal.signal(signal.SIGXFSZ, previous_handler)


def write_checkpoint_version(directory, version):
    CheckpointStore(directory).save_checkpoint(version, {"weights": torch.full([99_999], version)})


def write_manifest_version(directory, version):
    write_manifest(directory / "train.parquet", [Utterance(str(version))])


def write_recording_version(directory, version):
    write_audio(directory / "a.flac", generate_white_noise(1, seed=version))


@pytest.mark.parametrize("write_version", [write_checkpoint_version, write_manifest_version, write_recording_version])
def test_full_disk_exits_with_a_message_and_preserves_existing_files(tmp_path, monkeypatch, write_version):
    monkeypatch.setattr(terminal, "_LOGGER_NAMES", ())  # or later tests could not capture the log
    write_version(tmp_path, 1)
    expected_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit, match="free space"), handle_user_errors(), simulate_full_disk():
        write_version(tmp_path, 2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_contents
