"""Starting a recipe from a whole pretrained recognizer: its vocabulary, and its decoder or CTC head.

The encoder is the recipe's frontend, which the features stage loads.
"""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from voxrepro.nn.core.device import select_device
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.decoders.transformer import TransformerConfig, TransformerDecoder
from voxrepro.nn.decoders.whisper import SIZE_KEYS
from voxrepro.nn.decoders.whisper_tuning import WhisperTuningDecoder
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.nn.frontends.huggingface import open_pretrained_source
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.nn.pretrained_models import load_pretrained_model, select_padding_stride
from voxrepro.tokenizer.base import END, Tokenizer
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer
from voxrepro.utils.hub import resolve_model_directory

log = logging.getLogger(__name__)

_NEW_ROW_LOGIT_OFFSET = -3.0  # keeps a new character's row below the row that it is copied from


class PretrainedCheckpoint(NamedTuple):
    """The model that `frontend.model` names."""

    name: str  # a directory, which may be relative to `base_directory`, or a name on the Hub with an optional @revision
    base_directory: Path

    @property
    def is_whisper(self) -> bool:
        return self._read_architecture()[0] == "whisper"

    @property
    def can_transcribe(self) -> bool:
        model_type, class_names = self._read_architecture()
        return model_type == "whisper" or any(name.endswith("ForCTC") for name in class_names)

    def load_untuned_model(self, language: str | None = None) -> ModelBundle:
        """Return the recognizer as `voxrepro evaluate` runs it on this machine. It requires `can_transcribe`."""
        directory = resolve_model_directory(self.name, self.base_directory)
        return load_pretrained_model(directory, language, select_padding_stride(select_device()))

    def load_fallback_model(self, language: str | None) -> ModelBundle:
        """Return the untuned recognizer as a recipe delivers it, with a tuned one's handling of noise and loops."""
        model, tokenizer = self.load_untuned_model(language)
        return ModelBundle(model, _suppress_hallucinations(tokenizer))

    def _read_architecture(self) -> tuple[str, list[str]]:
        with open_pretrained_source(self.name, self.base_directory, "frontend.model") as source:
            architecture = source.load_auto_class("AutoConfig")
        return architecture.model_type, architecture.architectures or []


def create_pretrained_tokenizer(
    checkpoint: PretrainedCheckpoint,
    language: str | None,
    texts: Sequence[str],
    waveforms: Iterable[Tensor],
    is_verbatim: bool,
) -> Tokenizer:
    """Return Whisper's tokenizer for one language, which `waveforms` determine by default, or a CTC alphabet.

    `texts` and `is_verbatim` are the arguments of `CTCVocabularyTokenizer.train_vocabulary`.
    """
    bundle = checkpoint.load_untuned_model(language) if checkpoint.can_transcribe else None
    if bundle and isinstance(tokenizer := bundle.tokenizer, WhisperTokenizer):
        languages = tokenizer.languages
        if len(languages) > 1:
            languages = (_detect_language(bundle.model, tokenizer, waveforms),)
            log.info("Detected the language %s. If that is wrong, set tokenizer.language.", *languages)
        return _suppress_hallucinations(
            WhisperTokenizer.model_validate(tokenizer.model_dump() | {"languages": languages})
        )
    head_symbols = bundle.tokenizer.symbols if bundle and isinstance(bundle.tokenizer, CTCVocabularyTokenizer) else []
    return _suppress_hallucinations(CTCVocabularyTokenizer.train_vocabulary(texts, head_symbols, is_verbatim))


def build_pretrained_model(
    checkpoint: PretrainedCheckpoint,
    config: ModelConfig,
    frontend: Frontend,
    tokenizer: Tokenizer,
    length_stats: LengthStats,
) -> SpeechModel:
    """Return a model on `frontend` with the checkpoint's decoder, or with the rows of its CTC head, if it has one."""
    if isinstance(tokenizer, WhisperTokenizer):
        source = checkpoint.load_untuned_model(tokenizer.language).model
        return _build_whisper(source, config, frontend, tokenizer, length_stats)
    assert isinstance(tokenizer, CTCVocabularyTokenizer)
    model = SpeechModel(config, frontend, len(tokenizer), length_stats)
    if checkpoint.can_transcribe and not (config.encoder or config.normalize):
        _copy_ctc_head(checkpoint.load_untuned_model(), model, tokenizer)
    else:
        log.info("Training a new CTC head for %d characters", len(tokenizer.symbols))
    return model


def _suppress_hallucinations(tokenizer: Tokenizer) -> Tokenizer:
    return tokenizer.model_copy(update={"suppresses_hallucinations": True})


def _build_whisper(
    source: SpeechModel, config: ModelConfig, frontend: Frontend, tokenizer: WhisperTokenizer, length_stats: LengthStats
) -> SpeechModel:
    assert isinstance(config.decoder, TransformerConfig)
    assert isinstance(source.decoder, TransformerDecoder)
    decoder_config = config.decoder.model_copy(update=source.decoder.config.model_dump(include={"layers", *SIZE_KEYS}))
    config = config.model_copy(update={"decoder": decoder_config})
    with torch.device("meta"):
        model = SpeechModel(config, frontend, len(tokenizer), length_stats)
        model.decoder = WhisperTuningDecoder(decoder_config, len(tokenizer), tokenizer.prompt_length)
    model.decoder.load_state_dict(source.decoder.state_dict(), assign=True)
    return model


@torch.no_grad()
def _copy_ctc_head(source: ModelBundle, model: SpeechModel, tokenizer: CTCVocabularyTokenizer) -> None:
    """Copy the rows of the characters in both alphabets. A new one starts as its base letter, or as the mean row."""
    assert isinstance(source.tokenizer, CTCVocabularyTokenizer)
    assert source.model.ctc
    assert model.ctc
    symbols = [(token, symbol) for token, symbol in enumerate(source.tokenizer.symbols, start=1) if symbol]
    rows = {symbol.lower(): token for token, symbol in symbols} | {symbol: token for token, symbol in symbols}
    head = torch.cat([source.model.ctc.weight, source.model.ctc.bias[:, None]], dim=1)
    mean_row = head[list(rows.values())].mean(dim=0)
    new_rows = [head[END]]
    new_symbols = []
    for symbol in map(str.lower, tokenizer.symbols):
        if symbol in rows:
            new_rows.append(head[rows[symbol]])
            continue
        base_letter = unicodedata.normalize("NFD", symbol)[0]
        new_rows.append((head[rows[base_letter]] if base_letter in rows else mean_row).clone())
        new_rows[-1][-1] += _NEW_ROW_LOGIT_OFFSET
        new_symbols.append(symbol)
    weights = torch.stack(new_rows)
    model.ctc.load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
    shared_count = len(tokenizer.symbols) - len(new_symbols)
    log.info("The pretrained CTC head has %d of the %d characters", shared_count, len(tokenizer.symbols))


@torch.no_grad()
def _detect_language(model: SpeechModel, tokenizer: WhisperTokenizer, waveforms: Iterable[Tensor]) -> str:
    """Return the language with the highest mean probability over `waveforms`."""
    assert model.decoder
    device = select_device()
    model.to(device)
    tokens = list(map(tokenizer.get_control_token, tokenizer.languages))
    start_tokens = torch.full((1, 1), END, device=device)
    probabilities = torch.zeros(len(tokens), device=device)
    for waveform in waveforms:
        encoded = model.encode_inputs(pad_sequences([waveform]).to(device))
        probabilities += model.decoder(encoded, start_tokens)[0, 0, tokens].softmax(dim=0)
    return tokenizer.languages[int(probabilities.argmax())]
