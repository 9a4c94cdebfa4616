"""Initializing a Transformer decoder from Whisper's, so that its cross-attention and language model are pretrained.

It keeps the recipe's vocabulary, which is a tenth the size of Whisper's or less. A token's embedding is the mean of the
embeddings of the Whisper tokens that encode its text.
"""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import torch

from voxrepro.nn.decoders.transformer import TransformerConfig, TransformerDecoder
from voxrepro.nn.decoders.whisper import SIZE_KEYS, convert_layer_weights
from voxrepro.nn.frontends.huggingface import load_pretrained_tokenizer, open_pretrained_source
from voxrepro.tokenizer.base import END, Tokenizer
from voxrepro.utils.errors import UserError

_PROMPT_LENGTH = 4  # Whisper's tokens before the text: the start, the language, the task, and "no timestamps"


@torch.no_grad()
def init_from_whisper(decoder: TransformerDecoder, tokenizer: Tokenizer, model: str, base_directory: Path) -> None:
    with open_pretrained_source(model, base_directory, "frontend.model") as source:
        architecture = source.load_auto_class("AutoConfig")
        _validate_sizes(decoder.config, architecture.to_dict(), model)
        architecture.encoder_layers = 0
        architecture.decoder_layers = decoder.config.layers
        source_state = source.load_model(architecture, unused_prefixes=("encoder.",)).decoder.state_dict()
        whisper_tokenizer = load_pretrained_tokenizer(source)
    token_embeddings = source_state["embed_tokens.weight"]
    position_embeddings = source_state["embed_positions.weight"]
    decoder.load_state_dict(decoder.state_dict() | convert_layer_weights(source_state))

    texts = [_convert_symbol_to_text(symbol) for symbol in tokenizer.get_vocabulary()]
    encodings = whisper_tokenizer.encode_batch(texts, add_special_tokens=False)
    whisper_ids = [encoding.ids or [architecture.eos_token_id] for encoding in encodings]
    embeddings = torch.stack([token_embeddings[ids].mean(dim=0) for ids in whisper_ids])
    decoder.output.weight.copy_(embeddings)
    decoder.output.bias.zero_()
    embeddings[END] = token_embeddings[architecture.decoder_start_token_id]  # as an input, END starts the sequence
    decoder.embedding.weight.copy_(embeddings)

    # The start token has position 0, and the text has the positions that follow Whisper's prompt.
    positions = torch.arange(len(decoder.positions)) + _PROMPT_LENGTH - 1
    positions[0] = 0
    decoder.positions.copy_(position_embeddings[positions.clamp(max=len(position_embeddings) - 1)])


def validate_whisper_sizes(config: TransformerConfig, model: str, base_directory: Path) -> None:
    """Raise UserError unless `config` has the sizes of the decoder of `model`. This loads no weights."""
    with open_pretrained_source(model, base_directory, "frontend.model") as source:
        _validate_sizes(config, source.load_auto_class("AutoConfig").to_dict(), model)


def _validate_sizes(config: TransformerConfig, architecture: dict[str, Any], model: str) -> None:
    if architecture["model_type"] != "whisper":
        raise UserError(
            f"model.decoder.pretrained is for a Whisper frontend, and '{model}' is a {architecture['model_type']} "
            "model. Set it to false."
        )
    expected_sizes = {key: architecture[whisper_key] for key, whisper_key in SIZE_KEYS.items()}
    max_layer_count = architecture["decoder_layers"]
    if config.model_dump(include=set(expected_sizes)) != expected_sizes or config.layers > max_layer_count:
        settings = ", ".join(f"{key}: {size}" for key, size in expected_sizes.items())
        raise UserError(
            f"model.decoder does not match the decoder of '{model}'. "
            f"Set {settings}, and up to {max_layer_count} layers."
        )


def _convert_symbol_to_text(symbol: Hashable) -> str:
    """Return the text of an entry of `Tokenizer.get_vocabulary`, which is empty for a control token."""
    match symbol:
        case ("piece", str(piece)):
            byte_match = re.fullmatch("<0x(..)>", piece)
            return chr(int(byte_match[1], 16)) if byte_match else piece.replace("\N{LOWER ONE EIGHTH BLOCK}", " ")
        case (str(), str(label)) | (str(label), tuple()):  # (token type, label), or (intent, entities)
            return " " + label.replace("_", " ")
    return ""
