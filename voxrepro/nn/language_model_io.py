"""Saving and loading a language model, which is a subdirectory of its recognizer's model directory."""

import hashlib
from pathlib import Path

from voxrepro.config.base import Config
from voxrepro.nn.core.weights_io import load_network, read_network_config, save_network
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.utils.errors import UserError


class _StoredConfig(Config):
    network: LanguageModelConfig | None = None  # None in the placeholder of a format-1 model without a language model
    tokenizer_sha256: str = ""


def save_language_model(directory: Path, model: LanguageModel, tokenizer: Tokenizer) -> None:
    save_network(directory, _StoredConfig(network=model.config, tokenizer_sha256=_hash_tokenizer(tokenizer)), model)


def load_language_model(directory: Path, tokenizer: Tokenizer) -> LanguageModel:
    stored_config = read_network_config(directory, _StoredConfig)
    network_config = stored_config.network
    if not network_config:
        raise UserError(
            f"{directory} contains no language model. Set the recipe's language_model, or set decode.lm_weight to 0."
        )
    if stored_config.tokenizer_sha256 != _hash_tokenizer(tokenizer):
        raise UserError(
            f"{directory} was trained with another tokenizer, so its token IDs differ from the model's. Restore the "
            "language model that came with this model, or train it again with dvc repro."
        )
    return load_network(directory, lambda: LanguageModel(network_config, len(tokenizer))).eval()


def _hash_tokenizer(tokenizer: Tokenizer) -> str:
    return hashlib.sha256(tokenizer.model_dump_json().encode()).hexdigest()
