"""Loading SpeechBrain's pretrained CRDNN as a frontend."""

import pickle
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import pytest
import torch

from tests.nn.comparison import assert_tensors_close
from tests.nn.speechbrain_reference import RNN, WAVEFORM, Fbank, InputNormalization, build_speechbrain_crdnn
from tests.utils.audio import generate_sine_wave, generate_white_noise, pad_waveforms
from voxrepro import UserError
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.frontends.frontend import Frontend

HUB_NAME = "speechbrain/asr-crdnn-rnnlm-librispeech"


class Checkpoint(NamedTuple):
    directory: Path  # with the layout of HUB_NAME
    expected_output: torch.Tensor  # SpeechBrain's, for WAVEFORM


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("loading the checkpoint executed code",)


@pytest.fixture(name="checkpoint", scope="module")
def write_checkpoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crdnn")
    crdnn = build_speechbrain_crdnn(RNN.LSTM, time_pool=4)
    normalizer = InputNormalization()
    normalizer(Fbank()(torch.from_numpy(generate_white_noise(2) + generate_sine_wave(900, 2))[None]))
    torch.save(torch.nn.ModuleList([crdnn, torch.nn.Embedding(5, 3)]).state_dict(), directory / "asr.ckpt")
    normalizer._save(directory / "normalizer.ckpt")
    (directory / "hyperparams.yaml").write_text("sample_rate: 16000\ntime_pooling_size: 4\nenc: !new:os.abort\n")
    features = normalizer.eval()(Fbank()(torch.from_numpy(WAVEFORM)[None]))
    return Checkpoint(directory, crdnn(features).detach())


def test_saved_frontend_matches_speechbrain_in_a_padded_batch_in_training_mode(tmp_path, checkpoint):
    load_pretrained_frontend(PretrainedConfig(model=str(checkpoint.directory))).save_directory(tmp_path)
    frames = Frontend.load_directory(tmp_path).train()(pad_waveforms(WAVEFORM, 3 * generate_white_noise(10.37)))
    assert_tensors_close(frames.unpad_sequences()[0], checkpoint.expected_output[0])


def test_checkpoint_is_downloaded_by_name_and_revision(checkpoint, monkeypatch):
    def download_file(name, file_name, revision):
        assert name == HUB_NAME
        assert revision == "abc"
        return checkpoint.directory / file_name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    frontend = load_pretrained_frontend(PretrainedConfig(model=f"{HUB_NAME}@abc"))
    assert_tensors_close(frontend(pad_waveforms(WAVEFORM)).data, checkpoint.expected_output)


def test_checkpoint_loads_without_the_speechbrain_package(checkpoint, monkeypatch):
    """Unpickling must not import it. An import-linter contract covers the import statements."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "speechbrain"]:
        monkeypatch.setitem(sys.modules, name, None)
    frontend = load_pretrained_frontend(PretrainedConfig(model=str(checkpoint.directory)))
    assert_tensors_close(frontend(pad_waveforms(WAVEFORM)).data, checkpoint.expected_output)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("asr.ckpt", b"", "asr.ckpt is damaged"),
        ("asr.ckpt", pickle.dumps(FailsWhenUnpickled(), protocol=2), "objects other than tensors"),
        ("normalizer.ckpt", None, r"No such file.*normalizer\.ckpt"),
        ("hyperparams.yaml", b"time_pooling_size: 2\n", "time_pooling_size is 2"),
    ],
    ids=["empty", "executable", "missing", "unsupported"],
)
def test_invalid_checkpoint_is_rejected(tmp_path, checkpoint, file_name, content, message):
    shutil.copytree(checkpoint.directory, tmp_path, dirs_exist_ok=True)
    if content is None:
        (tmp_path / file_name).unlink()
    else:
        (tmp_path / file_name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_pretrained_frontend(PretrainedConfig(model=str(tmp_path)))
