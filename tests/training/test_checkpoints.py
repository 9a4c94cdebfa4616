"""Checkpoint files: atomic writes, corruption and the format version."""

import shutil

import pytest
import torch

from tests.training.toy_training import SimulatedKill
from voxrepro import UserError
from voxrepro.training.checkpoints import FORMAT_VERSION, CheckpointStore


def save_two_checkpoints(directory, weight_count):
    """Save steps 1 and 2, with the step as the value of every weight. Return the path of step 2."""
    for step in (1, 2):
        CheckpointStore(directory).save_checkpoint(step, {"weights": torch.full([weight_count], step)})
    return max(directory.iterdir())


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda content: content[:99], lambda content: content[:9000] + b"\1" * 99 + content[9099:]],
    ids=["truncated", "overwritten"],
)
def test_corrupt_checkpoint_falls_back_to_the_previous_one(tmp_path, corrupt_bytes):
    path = save_two_checkpoints(tmp_path, 9999)
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    assert CheckpointStore(tmp_path).load_latest_checkpoint()["weights"].unique().tolist() == [1]


def test_no_flipped_byte_yields_wrong_weights(tmp_path):
    path = save_two_checkpoints(tmp_path, 3)
    content = path.read_bytes()
    name_offset = content.rindex(b"archive/data/0")
    header_offsets = range(name_offset - 46, name_offset)  # the tensor's entry in the ZIP central directory
    for offset in [*range(0, len(content), 13), *header_offsets]:
        corrupt_content = bytearray(content)
        corrupt_content[offset] ^= 0xFF
        path.write_bytes(corrupt_content)
        assert CheckpointStore(tmp_path).load_latest_checkpoint()["weights"].tolist() in ([1] * 3, [2] * 3)


def test_partial_file_of_a_killed_save_is_never_loaded(tmp_path, monkeypatch):
    def write_partially(state, file):
        file.write(b"PK")
        file.flush()
        shutil.copytree(tmp_path / "run", tmp_path / "killed")  # the files as SIGKILL leaves them, without cleanup
        raise SimulatedKill

    checkpoints = CheckpointStore(tmp_path / "run")
    checkpoints.save_checkpoint(1, {"revision": 1})
    monkeypatch.setattr(torch, "save", write_partially)
    with pytest.raises(SimulatedKill):
        checkpoints.save_checkpoint(1, {"revision": 2})  # the end of an epoch saves the same step twice
    assert CheckpointStore(tmp_path / "killed").load_latest_checkpoint()["revision"] == 1


@pytest.mark.parametrize("version", [FORMAT_VERSION - 1, FORMAT_VERSION + 1, None])
def test_other_format_version_is_a_user_error(tmp_path, version):
    path = save_two_checkpoints(tmp_path, 3)
    torch.save({"format_version": version} if version else {}, path)
    with pytest.raises(UserError) as error:
        CheckpointStore(tmp_path).load_latest_checkpoint()
    assert f"{path} has checkpoint format_version {version}," in str(error.value)
    assert f"reads only {FORMAT_VERSION}." in str(error.value)
    assert f"delete {tmp_path} " in str(error.value)
