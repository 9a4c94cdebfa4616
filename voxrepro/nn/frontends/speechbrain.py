"""SpeechBrain's CRDNN ASR encoder as a frozen frontend, loaded without importing SpeechBrain.

Its hyperparams.yaml can execute code, and is not loaded: the layer sizes are inferred from the weights.
"""

import pickle
import re
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from voxrepro.config.base import Config
from voxrepro.data.text_files import read_text
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.encoders.crdnn import CRDNNConfig
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.network import FrontendNetwork
from voxrepro.nn.layers.normalization import GlobalCMVN

_WEIGHTS_FILE = "asr.ckpt"
_STATISTICS_FILE = "normalizer.ckpt"
_HUB_NAME = "speechbrain/asr-crdnn-rnnlm-librispeech"
# These cannot be inferred from the weights.
_REQUIRED_HYPERPARAMETERS = {"sample_rate": 16_000, "n_fft": 400, "time_pooling_size": 4}
# The checkpoint is a list of modules, of which the encoder is the first.
_WEIGHT_RENAMES = {
    r"0\.CNN\.block_(\d+)\.conv_1\.conv\.(\w+)": r"blocks.\1.convolutions.0.\2",
    r"0\.CNN\.block_(\d+)\.conv_2\.conv\.(\w+)": r"blocks.\1.convolutions.1.\2",
    r"0\.CNN\.block_(\d+)\.norm_1\.norm\.(\w+)": r"blocks.\1.norms.0.\2",
    r"0\.CNN\.block_(\d+)\.norm_2\.norm\.(\w+)": r"blocks.\1.norms.1.\2",
    r"0\.RNN\.rnn\.(\w+)_l(\d+)": r"recurrent.\2.forward_lstm.\1_l0",
    r"0\.RNN\.rnn\.(\w+)_l(\d+)_reverse": r"recurrent.\2.backward_lstm.\1_l0",
    r"0\.RNN\.rnn\.(\d+)\.w\.weight": r"recurrent.\1.input.weight",
    r"0\.RNN\.rnn\.(\d+)\.u\.weight": r"recurrent.\1.weight_hh",
    r"0\.RNN\.rnn\.(\d+)\.norm\.(\w+)": r"recurrent.\1.norm.\2",
    r"0\.DNN\.block_(\d+)\.linear\.w\.(\w+)": r"dense.\1.linear.\2",
    r"0\.DNN\.block_(\d+)\.norm\.norm\.(\w+)": r"dense.\1.norm.\2",
}


class SpeechBrainSpec(Config):
    """The stored description of a SpeechBrain encoder."""

    kind: Literal["speechbrain"] = "speechbrain"
    fbank: FbankConfig
    encoder: CRDNNConfig

    def build_module(self) -> "SpeechBrainEncoder":
        return SpeechBrainEncoder(self)


class SpeechBrainEncoder(FrontendNetwork):
    """Filterbanks, global CMVN and a CRDNN, at 25 frames per second."""

    def __init__(self, spec: SpeechBrainSpec) -> None:
        super().__init__()
        self.feature_dim = spec.encoder.output
        self.fbank = spec.fbank.build_module()
        self.normalizer = GlobalCMVN(spec.fbank.mels)
        self.encoder = spec.encoder.build_module(spec.fbank.mels)

    def forward(self, waveforms: Padded) -> Padded:
        encoded: Padded = self.encoder(self.normalizer(self.fbank(waveforms)))
        return encoded


def is_speechbrain_model(name: str, base_directory: Path = Path()) -> bool:
    """Return whether `name`, a directory or a name on the Hub, is a SpeechBrain model."""
    if name.partition("@")[0] == _HUB_NAME:
        return True
    directory = base_directory / Path(name).expanduser()
    return any((directory / file_name).is_file() for file_name in (_WEIGHTS_FILE, _STATISTICS_FILE))


def load_speechbrain_network(name: str, revision: str) -> tuple[SpeechBrainSpec, SpeechBrainEncoder]:
    _validate_hyperparameters(Path(name, "hyperparams.yaml"))
    checkpoint = _load_checkpoint(name, revision, _WEIGHTS_FILE)
    statistics = _load_checkpoint(name, revision, _STATISTICS_FILE)
    try:
        state = convert_encoder_state(checkpoint)
        spec = SpeechBrainSpec(fbank=FbankConfig(mels=len(statistics["glob_mean"])), encoder=_extract_config(state))
        network = spec.build_module()
        network.encoder.load_state_dict(state)
        network.normalizer.load_state_dict({"mean": statistics["glob_mean"], "std": statistics["glob_std"]})
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"{_WEIGHTS_FILE} and {_STATISTICS_FILE} do not contain a CRDNN and its global statistics."
        ) from None
    return spec, network


def convert_encoder_state(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the state dict of a `CRDNN`. Its kernels are (time, frequency), the transpose of SpeechBrain's."""
    state = map_weight_names(checkpoint, _WEIGHT_RENAMES)
    return {name: tensor.mT if tensor.ndim == 4 else tensor for name, tensor in state.items()}


def map_weight_names(checkpoint: dict[str, Tensor], renames: dict[str, str]) -> dict[str, Tensor]:
    """Return the weights whose names match a pattern in `renames`, each under the expansion of its template."""
    return {
        match.expand(template): tensor
        for name, tensor in checkpoint.items()
        for pattern, template in renames.items()
        if (match := re.fullmatch(pattern, name))
    }


def count_modules(state: dict[str, Tensor], list_name: str) -> int:
    """Return the length of the module list `list_name` in a state dict."""
    return len({match[1] for name in state if (match := re.match(rf"{re.escape(list_name)}\.(\d+)\.", name))})


def read_checkpoint(path: Path) -> Any:
    """Return the tensors in a file of `torch.save`. No code in it is executed."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError):
        raise ValueError(f"{path.name} is damaged, or contains objects other than tensors.") from None


def _validate_hyperparameters(path: Path) -> None:
    if not path.is_file():
        return
    for key, value in re.findall(r"^(\w+): *(\d+)", read_text(path), re.MULTILINE):
        if key in _REQUIRED_HYPERPARAMETERS and int(value) != _REQUIRED_HYPERPARAMETERS[key]:
            raise ValueError(
                f"In {path.name}, {key} is {value}, and only {_REQUIRED_HYPERPARAMETERS[key]} is supported."
            )


def _extract_config(state: dict[str, Tensor]) -> CRDNNConfig:
    block_count = count_modules(state, "blocks")
    return CRDNNConfig(
        kind="crdnn",
        channels=tuple(len(state[f"blocks.{index}.convolutions.0.bias"]) for index in range(block_count)),
        time_pool=(1,) * (block_count - 1) + (_REQUIRED_HYPERPARAMETERS["time_pooling_size"],),
        cell="ligru" if "recurrent.0.weight_hh" in state else "lstm",
        layers=count_modules(state, "recurrent"),
        hidden=state["dense.0.linear.weight"].shape[1] // 2,
        dense_blocks=count_modules(state, "dense"),
        output=len(state["dense.0.linear.weight"]),
    )


def _load_checkpoint(name: str, revision: str, file_name: str) -> Any:
    from huggingface_hub import hf_hub_download  # slow to import, and not needed to load a trained model

    path = Path(name, file_name) if Path(name).is_dir() else hf_hub_download(name, file_name, revision=revision)
    return read_checkpoint(Path(path))
