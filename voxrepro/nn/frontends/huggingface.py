"""Loading pretrained Hugging Face encoders. transformers takes seconds to import, so it is imported lazily."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import PositiveInt

from voxrepro.config.base import Config
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.input_tokenizers import MAX_PIECE_COUNT, PieceTokenizer
from voxrepro.nn.frontends.bert import BertNetwork
from voxrepro.nn.frontends.network import FrontendNetwork
from voxrepro.nn.frontends.padded_whisper import PaddedWhisperNetwork
from voxrepro.nn.frontends.sampled_whisper import SampledWhisperNetwork
from voxrepro.nn.frontends.wav2vec2 import Wav2Vec2Network
from voxrepro.nn.frontends.whisper import WhisperNetwork, build_random_network
from voxrepro.utils.errors import UserError, get_first_line

SPEECH_MODEL_TYPES = ("whisper", "wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat")
_TEXT_MODEL_TYPES = ("roberta", "xlm-roberta", "camembert", "bert")
_UNUSED_WEIGHT_PREFIXES = ("decoder.", "masked_spec", "pooler.")


class PaddingConfig(Config):
    """The settings of `frontend.padding`: how much of Whisper's padding to 30 s is computed."""

    samples: PositiveInt = 64  # frames for each utterance, in training
    stride: PositiveInt = 1  # otherwise, one frame in this many


class HuggingFaceSpec(Config):
    """The stored description of a transformers encoder."""

    kind: Literal["huggingface"] = "huggingface"
    architecture: dict[str, Any]  # its transformers configuration
    normalize_waves: bool = False
    pieces: str | None = None  # a text encoder's tokenizer, as the tokenizers library serializes it
    padding_stride: PositiveInt | None = None  # of PaddedWhisperNetwork; with None, Whisper's input is not padded
    padding_samples: PositiveInt | None = None  # of SampledWhisperNetwork, which also needs `padding_stride`

    def build_module(self, model: Any = None) -> FrontendNetwork:
        """Return a frontend network around `model`, or else around a randomly initialized one."""
        is_whisper = self.architecture.get("model_type") == "whisper"
        if is_whisper and not (model or self.padding_stride) and self.architecture["activation_function"] == "gelu":
            return build_random_network(self.architecture)
        import transformers

        architecture = transformers.AutoConfig.for_model(**self.architecture)
        if not model:
            attention = _select_attention(architecture)
            model = transformers.AutoModel.from_config(architecture, attn_implementation=attention)
        if self.pieces:
            return BertNetwork(model, PieceTokenizer(pieces=self.pieces))
        if not is_whisper:
            return Wav2Vec2Network(model, self.normalize_waves)
        extractor = transformers.WhisperFeatureExtractor(feature_size=architecture.num_mel_bins)
        mel_filters = torch.from_numpy(extractor.mel_filters).float()
        if self.padding_stride and self.padding_samples:
            return SampledWhisperNetwork(model.encoder, mel_filters, self.padding_stride, self.padding_samples)
        if self.padding_stride:
            return PaddedWhisperNetwork(model.encoder, mel_filters, self.padding_stride)
        return WhisperNetwork(model.encoder, mel_filters)


class PretrainedSource(NamedTuple):
    """The location of a pretrained model: a directory or a Hub repository, and a revision."""

    name: str
    revision: str

    def load_auto_class(self, auto_class: str, **options: Any) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()  # it would list every weight that is deliberately not loaded
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(self.name, revision=self.revision, trust_remote_code=False, **options)

    def load_model(self, architecture: Any, unused_prefixes: tuple[str, ...], auto_class: str = "AutoModel") -> Any:
        """Return the fp32 model. Only weights whose names start with `unused_prefixes` may be missing."""
        # Otherwise, .bin weights start a thread that downloads an unpinned safetensors copy and delays the exit.
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
        model, loading_info = self.load_auto_class(
            auto_class,
            config=architecture,
            dtype=torch.float32,
            output_loading_info=True,
            use_kernels=False,  # by default, transformers would download kernels from the Hub and run them
            attn_implementation=_select_attention(architecture),
        )
        # transformers initializes missing weights randomly.
        missing_keys = [key for key in loading_info["missing_keys"] if not key.startswith(unused_prefixes)]
        if missing_keys:
            raise UserError(f"'{self.name}' lacks weights such as {min(missing_keys)}. Save the complete model.")
        return model


@contextmanager
def open_pretrained_source(model: str, base_directory: Path, setting: str) -> Iterator[PretrainedSource]:
    """Yield the source of `model`, and convert any error in the block to a UserError that names `setting`.

    `model` is a directory, which may be relative to `base_directory`, or a name on the Hub with an optional @revision.
    """
    directory = base_directory / Path(model).expanduser()
    if directory.is_dir():
        source = PretrainedSource(str(directory), "main")
    else:
        name, _, revision = model.partition("@")
        source = PretrainedSource(name, revision or "main")
    try:
        yield source
    except UserError:
        raise
    except Exception as error:  # connection errors and those of each file format have no common type
        raise UserError(
            f"{setting} '{model}' cannot be loaded. Check the name and the network connection, or use a directory "
            f"that contains the model. The cause: {get_first_line(error)}"
        ) from None


def load_huggingface_network(
    source: PretrainedSource, layer_count: int | None, padding: PaddingConfig | None, dropout: float | None
) -> tuple[HuggingFaceSpec, FrontendNetwork]:
    architecture = source.load_auto_class("AutoConfig")
    _validate_architecture(architecture, source.name, layer_count)
    _prune_architecture(architecture, layer_count)
    if dropout is not None:
        architecture.update({key: dropout for key in architecture.to_dict() if "dropout" in key})
    model = source.load_model(architecture, _UNUSED_WEIGHT_PREFIXES)
    spec = describe_network(source, architecture)
    if padding:
        spec = spec.model_copy(update={"padding_stride": padding.stride, "padding_samples": padding.samples})
    network = spec.build_module(model)
    if isinstance(network, SampledWhisperNetwork):
        network.fit_padding_probabilities()
    return spec, network


def describe_network(source: PretrainedSource, architecture: Any) -> HuggingFaceSpec:
    is_text_model = architecture.model_type in _TEXT_MODEL_TYPES
    is_waveform_model = not is_text_model and architecture.model_type != "whisper"
    return HuggingFaceSpec(
        architecture={key: value for key, value in architecture.to_diff_dict().items() if not key.startswith("_")},
        normalize_waves=is_waveform_model and _load_feature_extractor(source).do_normalize,
        pieces=load_pretrained_tokenizer(source).to_str() if is_text_model else None,
    )


def load_pretrained_tokenizer(source: PretrainedSource) -> Any:
    """Return the model's `tokenizers.Tokenizer`, without padding or truncation."""
    auto_tokenizer = source.load_auto_class("AutoTokenizer")
    # For a directory without tokenizer files, transformers returns a tokenizer of only special tokens.
    if len(auto_tokenizer) <= len(auto_tokenizer.all_special_ids):
        raise UserError(f"'{source.name}' has no tokenizer. Save it in the model's directory.")
    tokenizer = auto_tokenizer.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _select_attention(architecture: Any) -> str:
    """Return the `attn_implementation` to use in place of the one in config.json, which may name a Hub kernel.

    The frontends pass boolean masks, which `eager` would add to the scores. WavLM has only `eager`, and that applies
    a boolean mask correctly.
    """
    return "eager" if architecture.model_type == "wavlm" else "sdpa"


def _load_feature_extractor(source: PretrainedSource) -> Any:
    extractor = source.load_auto_class("AutoFeatureExtractor")
    if extractor.sampling_rate != SAMPLE_RATE:
        raise UserError(f"'{source.name}' takes {extractor.sampling_rate} Hz. Use a model for 16 kHz.")
    return extractor


def _validate_architecture(architecture: Any, name: str, layer_count: int | None) -> None:
    model_type = architecture.model_type
    supported_types = SPEECH_MODEL_TYPES + _TEXT_MODEL_TYPES
    if model_type not in supported_types:
        raise UserError(f"frontend.model '{name}' is a {model_type} model. Use one of: {', '.join(supported_types)}")
    if getattr(architecture, "conv_pos_batch_norm", False):
        raise UserError(
            f"frontend.model '{name}' has conv_pos_batch_norm=true, whose statistics would include padding. "
            "Use another model."
        )
    if model_type in _TEXT_MODEL_TYPES and architecture.max_position_embeddings < MAX_PIECE_COUNT:
        raise UserError(
            f"frontend.model '{name}' has max_position_embeddings={architecture.max_position_embeddings}. "
            f"Use a model with at least {MAX_PIECE_COUNT}."
        )
    if layer_count and layer_count > architecture.num_hidden_layers:
        raise UserError(
            f"frontend.layers is {layer_count}, but '{name}' has {architecture.num_hidden_layers} layers. Lower it."
        )


def _prune_architecture(architecture: Any, layer_count: int | None) -> None:
    """Remove from `architecture` the parts that a frontend does not use, so that they are not loaded."""
    architecture.num_hidden_layers = layer_count or architecture.num_hidden_layers
    if architecture.model_type == "whisper":
        architecture.decoder_layers = 0
    elif architecture.model_type in SPEECH_MODEL_TYPES:
        # With masking on, the model has an embedding for masked frames, which may be left uninitialized.
        architecture.mask_time_prob = 0.0
        architecture.mask_feature_prob = 0.0
