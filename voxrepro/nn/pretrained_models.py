"""Loading an off-the-shelf Whisper or CTC recognizer of transformers into a SpeechModel and its tokenizer."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from voxrepro.config.model_files import CONFIG_FILE, WEIGHTS_FILE
from voxrepro.data.audio import MAX_SECONDS
from voxrepro.nn.decoders.transformer import TransformerConfig
from voxrepro.nn.decoders.whisper import SIZE_KEYS, convert_layer_weights
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.huggingface import (
    SPEECH_MODEL_TYPES,
    HuggingFaceSpec,
    PretrainedSource,
    describe_network,
    load_pretrained_tokenizer,
)
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer.base import END, map_end_token
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer, detect_letter_case
from voxrepro.tokenizer.whisper import WhisperTokenizer
from voxrepro.tokenizer.whisper_languages import get_language_code, list_language_codes
from voxrepro.utils.errors import UserError, get_first_line

log = logging.getLogger(__name__)

_MIN_MULTILINGUAL_VOCAB_SIZE = 51865  # Whisper's English-only vocabulary is one token smaller
_CPU_PADDING_STRIDE = 20  # docs/evaluating.md has its effect
_MAX_CTC_TOKEN_COUNT = 1500  # one for each frame of 30 s
# With the token ids, the settings that transformers and CTranslate2 need for Whisper's prompts and timestamps
_GENERATION_KEYS = (
    "alignment_heads",
    "is_multilingual",
    "lang_to_id",
    "max_initial_timestamp_index",
    "max_length",
    "task_to_id",
)
# Options of the wav2vec2 family that Wav2Vec2Network does not implement. MMS has adapter_attn_dim.
_UNSUPPORTED_OPTIONS = ("add_adapter", "adapter_attn_dim", "conv_pos_batch_norm")


def is_pretrained_model(directory: Path) -> bool:
    """Return whether `directory` is in the format of transformers, and not in that of voxrepro."""
    try:
        return "model_type" in _read_json(directory / CONFIG_FILE)
    except (OSError, ValueError, TypeError):
        return False


def select_padding_stride(device: torch.device) -> int:
    return _CPU_PADDING_STRIDE if device.type == "cpu" else 1


def load_pretrained_model(directory: Path, language: str | None = None, padding_stride: int | None = 1) -> ModelBundle:
    """Return the recognizer in `directory`. No code of the model's and no pickle is loaded.

    Without `language`, a multilingual Whisper detects it. `padding_stride` is that of HuggingFaceSpec.
    """
    import transformers

    transformers.logging.disable_progress_bar()
    source = PretrainedSource(str(directory), "main")
    try:
        _validate_directory(directory)
        architecture = source.load_auto_class("AutoConfig")
        if architecture.model_type == "whisper":
            return _load_whisper(source, architecture, language, padding_stride)
        if language:
            log.warning("language=%s is ignored, since a CTC model has no language setting.", language)
        return _load_ctc_model(source, architecture)
    except UserError:
        raise
    except Exception as error:  # the errors of each file format have no common type
        raise UserError(
            f"{directory} cannot be loaded. Save the model and its processor again, with save_pretrained. The cause: "
            f"{get_first_line(error)}"
        ) from None


def _validate_directory(directory: Path) -> None:
    config = _read_json(directory / CONFIG_FILE)
    if config["model_type"] not in SPEECH_MODEL_TYPES:
        raise UserError(f"{directory} is a {config['model_type']} model. Use one of: {', '.join(SPEECH_MODEL_TYPES)}")
    if option := next(filter(config.get, _UNSUPPORTED_OPTIONS), None):
        raise UserError(f"{directory} has {option}={config[option]}, which is not supported. Use another model.")
    index_path = directory / f"{WEIGHTS_FILE}.index.json"
    names = list(_read_json(index_path)["weight_map"].values()) if index_path.is_file() else [WEIGHTS_FILE]
    has_safetensors = all(name.endswith(".safetensors") and (directory / name).is_file() for name in names)
    if not has_safetensors or config.get("transformers_weights"):  # that key names any other file of weights
        raise UserError(
            f"{directory} has no complete {WEIGHTS_FILE}, and a pickle such as pytorch_model.bin is never loaded. Use "
            "a revision that has one, as in owner/name@refs/pr/1, or convert a trusted model with save_pretrained."
        )


def _load_whisper(
    source: PretrainedSource, architecture: Any, language: str | None, padding_stride: int | None
) -> ModelBundle:
    if architecture.activation_function != "gelu":
        raise UserError(f"{source.name} has activation_function={architecture.activation_function}. Only gelu works.")
    tokenizer = _load_whisper_tokenizer(source, language)
    whisper = source.load_model(architecture, (), "AutoModelForSpeechSeq2Seq")
    sizes = {key: getattr(architecture, whisper_key) for key, whisper_key in SIZE_KEYS.items()}
    decoder_config = TransformerConfig(kind="transformer", layers=architecture.decoder_layers, pretrained=True, **sizes)
    architecture.decoder_layers = 0  # the frontend's architecture is that of the encoder
    spec = describe_network(source, architecture).model_copy(update={"padding_stride": padding_stride})
    config = ModelConfig(normalize=None, encoder=None, decoder=decoder_config, ctc_weight=0)
    model = _build_model(config, spec, whisper.model, len(tokenizer), architecture.max_target_positions - 1)
    assert model.decoder

    state = whisper.model.decoder.state_dict()
    embeddings = reorder_rows(state["embed_tokens.weight"], tokenizer.end_token)
    embeddings[END] = embeddings[tokenizer.get_control_token("startoftranscript")]
    positions = torch.arange(len(model.decoder.get_buffer("positions"))).clamp(max=model.length_stats.target)
    decoder_state = convert_layer_weights(state) | {
        "embedding.weight": embeddings,
        "positions": state["embed_positions.weight"][positions],
        "output.weight": reorder_rows(whisper.proj_out.weight, tokenizer.end_token),
        "output.bias": torch.zeros(len(tokenizer)),
    }
    model.decoder.load_state_dict(decoder_state, assign=True)
    return ModelBundle(model.eval(), tokenizer)


def _load_whisper_tokenizer(source: PretrainedSource, language: str | None) -> WhisperTokenizer:
    paths = [Path(source.name, name) for name in (CONFIG_FILE, "generation_config.json")]  # older models have only one
    settings = {key: value for path in paths if path.is_file() for key, value in _read_json(path).items()}
    backend = load_pretrained_tokenizer(source)
    is_multilingual = settings.get("is_multilingual", settings["vocab_size"] >= _MIN_MULTILINGUAL_VOCAB_SIZE)
    codes = ["en"]
    if is_multilingual:
        codes = [code for code in list_language_codes() if backend.token_to_id(f"<|{code}|>") is not None]
    if language := language or settings.get("language"):  # a fine-tuned model may store its language
        if (code := get_language_code(language)) not in codes:
            raise UserError(f"The model has no language '{language}'. Use one of: {', '.join(sorted(codes))}")
        codes = [code]
    return WhisperTokenizer(
        pieces=backend.to_str(),
        vocab_size=settings["vocab_size"],
        languages=tuple(codes) if is_multilingual else (),
        suppressed_tokens=settings.get("suppress_tokens") or (),
        first_suppressed_tokens=settings.get("begin_suppress_tokens") or (),
        generation_config={
            key: value
            for key, value in settings.items()
            if key in _GENERATION_KEYS or key.endswith(("_token_id", "suppress_tokens"))
        },
    )


def _load_ctc_model(source: PretrainedSource, architecture: Any) -> ModelBundle:
    if not any(name.endswith("ForCTC") for name in architecture.architectures or ["ForCTC"]):
        raise UserError(
            f"{source.name} is a {architecture.architectures[0]}, which has no CTC head and so cannot transcribe. Use "
            "a model that is fine-tuned for recognition, such as facebook/wav2vec2-base-960h."
        )
    architecture.update({"mask_time_prob": 0.0, "mask_feature_prob": 0.0})  # checkpoints may lack the mask's embedding
    symbols, blank_token = _load_ctc_symbols(source, architecture.vocab_size)
    ctc_model = source.load_model(architecture, (), "AutoModelForCTC")
    config = ModelConfig(normalize=None, encoder=None, decoder=None, ctc_weight=1)
    spec = describe_network(source, architecture)
    model = _build_model(config, spec, ctc_model.base_model, architecture.vocab_size, _MAX_CTC_TOKEN_COUNT)
    assert model.ctc
    head_state = {name: reorder_rows(weight, blank_token) for name, weight in ctc_model.lm_head.state_dict().items()}
    model.ctc.load_state_dict(head_state, assign=True)
    ordered_symbols = [symbols[map_end_token(token, blank_token)] for token in range(1, len(symbols))]
    letter_case = detect_letter_case("".join(symbols))
    tokenizer = CTCVocabularyTokenizer(symbols=ordered_symbols, letter_case=letter_case, is_verbatim=False)
    return ModelBundle(model.eval(), tokenizer)


def _load_ctc_symbols(source: PretrainedSource, vocab_size: int) -> tuple[list[str], int]:
    """Return the text of each output of the CTC head, and the index of the blank."""
    tokenizer = source.load_auto_class("AutoTokenizer")
    if (class_name := type(tokenizer).__name__) != "Wav2Vec2CTCTokenizer":
        raise UserError(f"{source.name} has a {class_name}. Use a model with a Wav2Vec2CTCTokenizer.")
    texts = dict.fromkeys(tokenizer.all_special_tokens, "") | {tokenizer.word_delimiter_token: " "}
    symbols = [texts.get(symbol, symbol) for symbol in tokenizer.convert_ids_to_tokens(list(range(vocab_size)))]
    return [symbol.lower() if tokenizer.do_lower_case else symbol for symbol in symbols], tokenizer.pad_token_id


def _build_model(
    config: ModelConfig, spec: HuggingFaceSpec, encoder: Any, vocab_size: int, max_token_count: int
) -> SpeechModel:
    """Return a model with a frozen frontend around `encoder`, and a head whose weights are yet to be assigned."""
    network = spec.build_module(encoder)
    frontend = Frontend(FrontendSpec(network=spec, frozen_steps=len(network.list_blocks())), network)
    with torch.device("meta"):
        return SpeechModel(config, frontend, vocab_size, LengthStats(target=max_token_count, seconds=MAX_SECONDS))


def reorder_rows(weight: Tensor, end_token: int) -> Tensor:
    """Return a copy of `weight` (vocabulary, ...) in the order of our token ids."""
    return weight.detach()[[map_end_token(token, end_token) for token in range(len(weight))]]


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
