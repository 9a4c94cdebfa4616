"""Loading the weights of a SpeechBrain SLU model into a SpeechModel. Layer sizes are inferred from the weights."""

import base64
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from voxrepro.inference.speechbrain.hyperparameters import SUPPORTED_MODELS, Hyperparameters
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.huggingface import HuggingFaceSpec, open_pretrained_source
from voxrepro.nn.frontends.network import FrontendBlock
from voxrepro.nn.frontends.speechbrain import count_modules, load_speechbrain_network, map_weight_names, read_checkpoint
from voxrepro.nn.frontends.wav2vec2 import Wav2Vec2Network
from voxrepro.nn.layers.normalization import UtteranceNorm
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer.speechbrain import SpeechBrainTokenizer
from voxrepro.utils.errors import UserError, get_first_line

WEIGHTS_FILE = "model.ckpt"
_HUBERT_FILE = "hubert.ckpt"
_TOKENIZER_FILES = ("tokenizer.ckpt", "tokenizer_58_unigram.model")  # of FSC's model, and of SLURP's
_MAX_STEP_COUNT = 500  # it bounds the time of a search that never ends; SLURP's longest target has 404 characters
# The checkpoint is a list of modules: the encoder if there is one, the embedding, the decoder and the output layer.
_WEIGHT_RENAMES = {
    r"0\.lstm\.rnn\.(\w+)_l(\d+)": r"encoder.layers.\2.forward_lstm.\1_l0",
    r"0\.lstm\.rnn\.(\w+)_l(\d+)_reverse": r"encoder.layers.\2.backward_lstm.\1_l0",
    r"0\.linear\.w\.(\w+)": r"encoder.output.\1",
    r"\d\.Embedding\.weight": r"decoder.embedding.weight",
    r"\d\.rnn\.rnn_cells\.(\d+\.\w+)": r"decoder.cells.\1",
    r"\d\.attn\.(?:key_linear|mlp_enc)\.(\w+)": r"decoder.attention.key.\1",
    r"\d\.attn\.(?:value_linear|mlp_out)\.(\w+)": r"decoder.attention.value.\1",
    r"\d\.attn\.(?:query_linear|mlp_dec)\.(\w+)": r"decoder.attention.query.\1",
    r"\d\.attn\.mlp_attn\.weight": r"decoder.attention.energy.weight",
    r"\d\.proj\.(\w+)": r"decoder.merge.\1",
    r"\d\.w\.(\w+)": r"decoder.output.\1",
}
# Before torch 2.1, weight normalization stored weight_g and weight_v. The embedding of masked frames is for training.
_HUBERT_RENAMES = {
    r"model\.(.+)\.weight_g": r"\1.parametrizations.weight.original0",
    r"model\.(.+)\.weight_v": r"\1.parametrizations.weight.original1",
    r"model\.(?!masked_spec_embed$|.+\.weight_[gv]$)(.+)": r"\1",
}


class _SpeechBrainModel(SpeechModel):
    def compute_max_lengths(self, encoded: Padded, tokens_a_frame: float = 0.0) -> Tensor:
        return (encoded.lengths * tokens_a_frame).long().clamp(1, self.length_stats.target)


class _HubertNetwork(Wav2Vec2Network):
    """HuBERT after SpeechBrain's waveform normalization, whose epsilon is 100 times that of transformers."""

    def __init__(self, model: Any, should_normalize: bool) -> None:
        super().__init__(model, should_normalize=False)
        self._normalization_blocks = [FrontendBlock(_normalize_waveforms, [])] if should_normalize else []

    def list_blocks(self) -> list[FrontendBlock]:
        return [*self._normalization_blocks, *super().list_blocks()]


def load_speechbrain_model(directory: Path, hyperparameters: Hyperparameters) -> ModelBundle:
    hubert = hyperparameters.hubert
    try:
        tokenizer = _read_tokenizer(directory)
        checkpoint = read_checkpoint(directory / WEIGHTS_FILE)
        if hubert:
            frontend = _load_hubert(directory, hubert.source)
        else:
            with open_pretrained_source(hyperparameters.asr_model_source, directory, "asr_model_source") as source:
                spec, network = load_speechbrain_network(source.name, source.revision)
            frontend = Frontend(FrontendSpec(network=spec, frozen_steps=1), network)
    except (OSError, ValueError) as error:
        raise UserError(f"{directory} cannot be loaded. Copy it again. The cause: {get_first_line(error)}") from None
    try:
        state = map_weight_names(checkpoint, _WEIGHT_RENAMES)
        if len(state) != len(checkpoint):
            raise ValueError("unknown weights")
        config = _extract_config(state, has_output_norm=bool(hubert and hubert.output_norm))
        model = _SpeechBrainModel(config, frontend, len(tokenizer), LengthStats(target=_MAX_STEP_COUNT))
        model.load_state_dict(frontend.state_dict(prefix="frontend.") | state, assign=True)
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError):
        raise UserError(
            f"{directory / WEIGHTS_FILE} does not match its tokenizer and encoder, or has other layers than "
            f"{SUPPORTED_MODELS}. Use all the files of one of those."
        ) from None
    return ModelBundle(model.eval(), tokenizer)


def _read_tokenizer(directory: Path) -> SpeechBrainTokenizer:
    paths = [directory / name for name in _TOKENIZER_FILES if (directory / name).is_file()]
    if not paths:
        raise FileNotFoundError(f"It contains neither {' nor '.join(_TOKENIZER_FILES)}.")
    try:
        return SpeechBrainTokenizer(sentencepiece=base64.b64encode(paths[0].read_bytes()).decode())
    except ValueError:
        raise ValueError(f"{paths[0].name} is not a SentencePiece model.") from None


def _load_hubert(directory: Path, base_model: str) -> Frontend:
    """Return the fine-tuned encoder. Of `base_model`, only the two configuration files are read."""
    checkpoint = read_checkpoint(directory / _HUBERT_FILE)
    with open_pretrained_source(base_model, directory, "hubert.source") as source:
        architecture = source.load_auto_class("AutoConfig", mask_time_prob=0.0, mask_feature_prob=0.0)
        should_normalize = source.load_auto_class("AutoFeatureExtractor").do_normalize
    if architecture.model_type != "hubert":
        raise UserError(f"hubert.source '{base_model}' is a {architecture.model_type} model. Use a hubert model.")
    spec = HuggingFaceSpec(architecture=architecture.to_diff_dict())
    with torch.device("meta"):  # skips the random initialization
        network = _HubertNetwork(spec.build_module().model, should_normalize)
    try:
        network.model.load_state_dict(map_weight_names(checkpoint, _HUBERT_RENAMES), assign=True)
    except (AttributeError, TypeError, RuntimeError):
        raise ValueError(f"{_HUBERT_FILE} does not match the configuration of '{base_model}'.") from None
    return Frontend(FrontendSpec(network=spec, frozen_steps=len(network.list_blocks())), network)


def _normalize_waveforms(waveforms: Padded) -> Padded:
    samples = UtteranceNorm()(Padded(waveforms.data[..., None], waveforms.lengths))
    return Padded(samples.data[..., 0], waveforms.lengths)


def _extract_config(state: dict[str, Tensor], has_output_norm: bool) -> ModelConfig:
    encoder = None
    if layer_count := count_modules(state, "encoder.layers"):
        output_size, bidirectional_size = state["encoder.output.weight"].shape
        encoder = {"kind": "bilstm", "layers": layer_count, "hidden": bidirectional_size // 2, "output": output_size}
    gate_size, hidden_size = state["decoder.cells.0.weight_hh"].shape
    decoder = {
        "kind": "lstm" if gate_size == 4 * hidden_size else "gru",
        "layers": count_modules(state, "decoder.cells"),
        "hidden": hidden_size,
        "embedding": state["decoder.embedding.weight"].shape[1],
        "attention": {
            "kind": "content" if "decoder.attention.energy.weight" in state else "key_value",
            "size": len(state["decoder.attention.key.weight"]),
        },
    }
    normalize = "utterance" if has_output_norm else None
    return ModelConfig.model_validate({"normalize": normalize, "encoder": encoder, "decoder": decoder})
