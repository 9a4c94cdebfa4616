"""Saving and loading a network as a JSON config and a safetensors file. Loading executes no code from either."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from voxrepro.config.base import Config
from voxrepro.config.model_files import CONFIG_FILE, WEIGHTS_FILE
from voxrepro.data.versioned_json import read_versioned_json, write_versioned_json
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError

NETWORK_FORMAT_VERSION = 2  # it differs from format 1 only in these weight names:
_FORMAT_1_RENAMES = {
    r"\b(decoder\.layers\.\d+)\.said\.": r"\1.self_attention.",
    r"\b(decoder\.layers\.\d+)\.heard\.": r"\1.cross_attention.",
    r"\bdecoder\.said\.": "decoder.predictor_projection.",
    r"\bdecoder\.heard\.": "decoder.encoder_projection.",
    r"\b(encoder\.(?:layers|recurrent)\.\d+)\.ahead\.": r"\1.forward_lstm.",
    r"\b(encoder\.(?:layers|recurrent)\.\d+)\.back\.": r"\1.backward_lstm.",
    r"\bnormalizer\.deviation$": "normalizer.std",
}


class _SkipRandomInitialization(TorchFunctionMode):
    """A mode without random fills. On the meta device they do nothing but import torch's compiler, which is slow."""

    _FUNCTIONS = (nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_, Tensor.uniform_, Tensor.normal_)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self._FUNCTIONS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def save_network(directory: Path, config: Config, network: nn.Module) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_file_atomically(directory / WEIGHTS_FILE, save(state, {"crc32": _compute_checksum(state)}))
    write_versioned_json(directory / CONFIG_FILE, config, version=NETWORK_FORMAT_VERSION)


def read_network_config[Model: BaseModel](directory: Path, schema: type[Model]) -> Model:
    return read_versioned_json(directory / CONFIG_FILE, schema, NETWORK_FORMAT_VERSION)


def load_network[Network: nn.Module](
    directory: Path, build_network: Callable[[], Network], prefix: str = ""
) -> Network:
    """Return the result of `build_network` with the stored weights. `prefix` selects a submodule of those."""
    path = directory / WEIGHTS_FILE
    try:
        with torch.device("meta"), _SkipRandomInitialization():
            network = build_network()
        state = {
            migrate_weight_name(name).removeprefix(prefix): tensor
            for name, tensor in _read_verified_weights(path).items()
            if name.startswith(prefix)
        }
        network.load_state_dict(state, assign=True)
    except (OSError, SafetensorError, RuntimeError, ValueError, TypeError):
        raise UserError(
            f"{path} is missing, is damaged or does not match the other files in {directory}. Copy the directory again."
        ) from None
    return network


def migrate_weight_name(name: str) -> str:
    """Return the current name of a weight of format 1. A current name is returned unchanged."""
    for pattern, replacement in _FORMAT_1_RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _read_verified_weights(path: Path) -> dict[str, Tensor]:
    """Return the tensors under their stored names, whose order the checksum depends on."""
    with safe_open(path, "pt") as file:
        state = {name: file.get_tensor(name) for name in file.offset_keys()}
        metadata = file.metadata() or {}
    # A file that a user has saved has no checksum.
    if "crc32" in metadata and metadata["crc32"] != _compute_checksum(state):
        raise ValueError("checksum mismatch")
    return state


def _compute_checksum(state: dict[str, Tensor]) -> str:
    """Return the CRC-32 of the values, in the order of their names. safetensors validates only a file's layout."""
    checksum = 0
    for name in sorted(state):
        checksum = zlib.crc32(state[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)
