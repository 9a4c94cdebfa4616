"""Saving a fine-tuned Whisper or CTC model in the format of transformers: the inverse of pretrained_models.py."""

import json
import logging
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from voxrepro.nn.decoders.transformer import TransformerDecoder
from voxrepro.nn.decoders.whisper import convert_layer_weights
from voxrepro.nn.frontends.huggingface import HuggingFaceSpec
from voxrepro.nn.frontends.wav2vec2 import Wav2Vec2Network
from voxrepro.nn.frontends.whisper import WhisperNetwork
from voxrepro.nn.model import SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.nn.pretrained_models import reorder_rows
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_WORD_DELIMITERS = "|\N{LOWER ONE EIGHTH BLOCK}\N{OPEN BOX}"  # the first that the alphabet lacks is used


def export_model(bundle: ModelBundle, directory: Path) -> None:
    """Write the model, its tokenizer and its feature extractor, as `save_pretrained` does."""
    model, tokenizer = bundle
    spec = model.frontend.spec.network
    transformers.logging.disable_progress_bar()
    if not isinstance(spec, HuggingFaceSpec) or not isinstance(tokenizer, WhisperTokenizer | CTCVocabularyTokenizer):
        raise UserError("transformers has no class for this model. Export a model of asr_whisper or asr_wav2vec2.")
    if model.config.encoder or model.config.normalize:
        raise UserError("transformers has no counterpart of model.encoder and model.normalize. Train with both null.")
    if isinstance(tokenizer, WhisperTokenizer):
        _export_whisper(model, spec, tokenizer, directory)
    else:
        _export_ctc_model(model, spec, tokenizer, directory)
    if model.frontend.spec.conditioner:
        log.warning(
            "The model was trained with features.condition=true. transformers does not trim silence or normalize the "
            "level in that way, so its transcripts may differ."
        )


def _export_whisper(model: SpeechModel, spec: HuggingFaceSpec, tokenizer: WhisperTokenizer, directory: Path) -> None:
    network, decoder = model.frontend.network, model.decoder
    assert isinstance(network, WhisperNetwork)
    assert isinstance(decoder, TransformerDecoder)
    architecture: Any = transformers.AutoConfig.for_model(**spec.architecture)
    architecture.decoder_layers = decoder.config.layers
    architecture.forced_decoder_ids = None
    with torch.device("meta"):
        whisper = transformers.WhisperForConditionalGeneration(architecture)
    whisper.model.encoder.load_state_dict(network.encoder.state_dict(), assign=True)

    # The embeddings are frozen, so the output layer still has the weights that Whisper ties to them.
    state = decoder.state_dict()
    whisper_names = [name for name in whisper.model.decoder.state_dict() if not name.startswith("embed_")]
    names = convert_layer_weights(whisper.model.decoder.state_dict())
    whisper_state = {whisper_name: state[name] for whisper_name, name in zip(whisper_names, names, strict=True)} | {
        "embed_tokens.weight": reorder_rows(state["output.weight"], tokenizer.end_token),
        "embed_positions.weight": state["positions"][: architecture.max_target_positions].clone(),
    }
    whisper.model.decoder.load_state_dict(whisper_state, assign=True)
    whisper.tie_weights()

    prompt_settings = {"language": tokenizer.language, "task": "transcribe"} if tokenizer.language else {}
    # The presets decode greedily, and without num_beams, the pipeline of transformers would use 5 beams.
    whisper.generation_config = transformers.GenerationConfig(
        **tokenizer.generation_config | prompt_settings, num_beams=1
    )
    whisper.save_pretrained(directory)

    backend = tokenizers.Tokenizer.from_str(tokenizer.pieces)
    control_tokens = range(tokenizer.end_token + 1, tokenizer.get_control_token("notimestamps") + 1)
    whisper_tokenizer = transformers.WhisperTokenizer(
        tokenizer_object=backend,
        pad_token="<|endoftext|>",
        extra_special_tokens=list(map(backend.id_to_token, control_tokens)),
        **prompt_settings,
    )
    whisper_tokenizer.save_pretrained(directory)
    # Saved by itself, since faster-whisper reads the count of mel bands from preprocessor_config.json.
    transformers.WhisperFeatureExtractor(feature_size=architecture.num_mel_bins).save_pretrained(directory)


def _export_ctc_model(
    model: SpeechModel, spec: HuggingFaceSpec, tokenizer: CTCVocabularyTokenizer, directory: Path
) -> None:
    network = model.frontend.network
    assert isinstance(network, Wav2Vec2Network)
    assert model.ctc
    head_settings = {"vocab_size": len(tokenizer), "pad_token_id": END, "bos_token_id": None, "eos_token_id": None}
    architecture = transformers.AutoConfig.for_model(**spec.architecture)
    architecture.update(head_settings)
    with torch.device("meta"):
        ctc_model = transformers.AutoModelForCTC.from_config(architecture)
    ctc_model.base_model.load_state_dict(network.model.state_dict(), assign=True)
    ctc_model.lm_head.load_state_dict(model.ctc.state_dict(), assign=True)
    ctc_model.save_pretrained(directory)

    delimiter = next(symbol for symbol in _WORD_DELIMITERS if symbol not in tokenizer.symbols)
    unused_symbols = {token: f"<unused{token}>" for token, symbol in enumerate(tokenizer.symbols, 1) if not symbol}
    symbols = ["<pad>", *(symbol.replace(" ", delimiter) for symbol in tokenizer.symbols)]
    vocabulary_path = directory / "vocab.json"
    vocabulary = {unused_symbols.get(token, symbol): token for token, symbol in enumerate(symbols)}
    vocabulary_path.write_text(json.dumps(vocabulary))
    transformers.Wav2Vec2CTCTokenizer(
        vocabulary_path,
        word_delimiter_token=delimiter,
        extra_special_tokens=list(unused_symbols.values()),
    ).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor(
        do_normalize=spec.normalize_waves, return_attention_mask=architecture.feat_extract_norm == "layer"
    ).save_pretrained(directory)
