"""Creating a frontend from a recipe's settings."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, RootModel, field_validator
from torch import Tensor

from voxrepro.config.base import Config, Probability
from voxrepro.nn.frontends.char_ngrams import CharNgramConfig
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.huggingface import (
    HuggingFaceSpec,
    PaddingConfig,
    load_huggingface_network,
    open_pretrained_source,
)
from voxrepro.nn.frontends.network import FrontendNetwork
from voxrepro.nn.frontends.speechbrain import SpeechBrainSpec, is_speechbrain_model, load_speechbrain_network
from voxrepro.utils.errors import UserError

# By the value of `freeze`. The first block is the convolutions or the embeddings, and each later one is a layer.
_FROZEN_BLOCK_COUNTS = {"convolutions": 1, "embeddings": 1, "none": 0}


class PretrainedConfig(Config):
    """The settings of `frontend` with `kind: pretrained`."""

    kind: Literal["pretrained"] = "pretrained"
    model: str  # a directory, or a name on the Hugging Face Hub with an optional @revision
    layers: PositiveInt | None = None  # truncate the encoder to this many layers
    freeze: Literal["all", "convolutions", "embeddings", "none"] | PositiveInt = "all"  # a number: up to that layer
    pool: PositiveInt = 1
    dropout: Probability | None = None  # replaces every dropout probability in the model's configuration
    padding: PaddingConfig | None = None  # for a Whisper that keeps its vocabulary; with None, there is no padding

    @field_validator("freeze", mode="before")
    @classmethod
    def _parse_freeze(cls, value: object) -> object:
        if isinstance(value, bool):  # or True would count as one layer
            return "all" if value else "none"
        is_layer_count = isinstance(value, int) and value > 0
        if not is_layer_count and value not in ("all", *_FROZEN_BLOCK_COUNTS):
            raise ValueError("It must be all, convolutions, embeddings, none, or a number of layers from 1 up")
        return value


class FrontendConfig(
    RootModel[Annotated[PretrainedConfig | FbankConfig | CharNgramConfig, Field(discriminator="kind")]]
):
    """The settings of `frontend`, of any kind."""


def create_frontend(
    config: FrontendConfig,
    base_directory: Path,
    training_texts: Sequence[str],
    sample_waveforms: Iterable[Tensor] = (),
) -> Frontend:
    match config.root:
        case FbankConfig() as fbank_config:
            return Frontend(FrontendSpec(network=fbank_config.fit_sample_rate(sample_waveforms), frozen_steps=1))
        case CharNgramConfig() as ngram_config:
            return Frontend(FrontendSpec(network=ngram_config.learn_units(training_texts), frozen_steps=0))
        case PretrainedConfig() as pretrained_config:
            return load_pretrained_frontend(pretrained_config, base_directory)


def load_pretrained_frontend(config: PretrainedConfig, base_directory: Path = Path()) -> Frontend:
    """Return the encoder from the Hub, or from a directory, which may be relative to `base_directory`."""
    spec: SpeechBrainSpec | HuggingFaceSpec
    network: FrontendNetwork
    with open_pretrained_source(config.model, base_directory, "frontend.model") as source:
        if not is_speechbrain_model(source.name):
            spec, network = load_huggingface_network(source, config.layers, config.padding, config.dropout)
        elif config.layers or config.freeze != "all":
            raise UserError(
                f"frontend.model '{config.model}' cannot be truncated or fine-tuned. "
                "Set frontend.layers to null and frontend.freeze to all."
            )
        else:
            spec, network = load_speechbrain_network(source.name, source.revision)
    block_count = len(network.list_blocks())
    if isinstance(config.freeze, int):
        frozen_block_count = 1 + config.freeze
    else:
        frozen_block_count = _FROZEN_BLOCK_COUNTS.get(config.freeze, block_count)
    if frozen_block_count > block_count:
        raise UserError(f"frontend.freeze is {config.freeze}, but only {block_count - 1} layers are in use. Lower it.")
    return Frontend(FrontendSpec(network=spec, frozen_steps=frozen_block_count, pool=config.pool), network)
