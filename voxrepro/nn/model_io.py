"""Saving and loading a trained model as a self-contained, relocatable directory."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from voxrepro.config.base import Config
from voxrepro.config.model_files import CONFIG_FILE, TOKENIZER_FILE
from voxrepro.data.model_digests import compute_digest, verify_digests
from voxrepro.nn.core.weights_io import load_network, read_network_config, save_network
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.tokenizer import load_tokenizer, save_tokenizer
from voxrepro.tokenizer.base import Tokenizer


class ModelBundle(NamedTuple):
    """A model and the tokenizer that defines its output units."""

    model: SpeechModel
    tokenizer: Tokenizer


class _StoredDigests(BaseModel):
    digests: dict[str, str] = Field(default_factory=dict)  # of the tokenizer; older directories have none


class _StoredConfig(Config, _StoredDigests):
    model: ModelConfig
    longest: LengthStats
    frontend: FrontendSpec


def save_model(model_directory: Path, bundle: ModelBundle) -> None:
    model = bundle.model
    save_tokenizer(model_directory, bundle.tokenizer)
    digests = {TOKENIZER_FILE: compute_digest(model_directory / TOKENIZER_FILE) or ""}
    config = _StoredConfig(
        model=model.config, longest=model.length_stats, frontend=model.frontend.spec, digests=digests
    )
    save_network(model_directory, config, model)


def has_digests(model_directory: Path) -> bool:
    return bool(read_network_config(model_directory, _StoredDigests).digests)


def load_model(model_directory: Path) -> ModelBundle:
    config = read_network_config(model_directory, _StoredConfig)
    verify_digests(model_directory, config.digests, CONFIG_FILE)
    tokenizer = load_tokenizer(model_directory)

    def build_model() -> SpeechModel:
        return SpeechModel(config.model, Frontend(config.frontend), len(tokenizer), config.longest)

    return ModelBundle(load_network(model_directory, build_model).eval(), tokenizer)
