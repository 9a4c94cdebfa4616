"""Tokenizers, which map targets to token ids and back, and the functions that train, save and load them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, RootModel

from voxrepro.config.base import Config
from voxrepro.config.model_files import TOKENIZER_FILE
from voxrepro.config.recipe import DataConfig
from voxrepro.data.manifest import Utterance
from voxrepro.data.versioned_json import read_versioned_json, write_versioned_json
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.tokenizer.bio_tags import BIOTokenizer
from voxrepro.tokenizer.closed_set import ClosedSetTokenizer
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer
from voxrepro.tokenizer.intent_slot import IntentSlotTokenizer
from voxrepro.tokenizer.phones import PhoneTokenizer
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig
from voxrepro.tokenizer.subwords import SubwordTokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer
from voxrepro.utils.errors import UserError


class _LabelTokenizerConfig(Config):
    """The kinds whose vocabulary is a list of the training labels. They have no settings."""

    kind: Literal["whole", "tags", "symbols"]


class PretrainedTokenizerConfig(Config):
    """The vocabulary of the recognizer in `frontend.model`, whose decoder or CTC head the recipe then starts from."""

    kind: Literal["pretrained"]
    language: str | None = None  # Whisper's code or name for it; by default, it is detected on the training split


_AnyTokenizerConfig = SentencePieceConfig | _LabelTokenizerConfig | PretrainedTokenizerConfig


class TokenizerConfig(RootModel[Annotated[_AnyTokenizerConfig, Field(discriminator="kind")]]):
    """The `tokenizer` section of a recipe."""


_AnyTokenizer = (
    IntentSlotTokenizer
    | SubwordTokenizer
    | ClosedSetTokenizer
    | BIOTokenizer
    | PhoneTokenizer
    | WhisperTokenizer
    | SentenceGrammarTokenizer
    | CTCVocabularyTokenizer
)


class StoredTokenizer(RootModel[Annotated[_AnyTokenizer, Field(discriminator="kind")]]):
    """The schema of tokenizer.json."""


def validate_tokenizer_kind(config: TokenizerConfig, data: DataConfig) -> None:
    """Raise UserError unless the tokenizer supports `data.input` and `data.target`."""
    match config.root, data.input, data.target:
        case SentencePieceConfig(transcript=True), _, "text":
            raise UserError("tokenizer.transcript=true needs data.target=semantics, but data.target=text. Remove it.")
        case (
            (SentencePieceConfig(), _, "semantics")
            | (SentencePieceConfig() | PretrainedTokenizerConfig(), "audio", "text")
            | (PretrainedTokenizerConfig(), "audio", "semantics")
            | (_LabelTokenizerConfig(kind="whole"), _, "semantics")
            | (_LabelTokenizerConfig(kind="tags"), "text", "semantics")
            | (_LabelTokenizerConfig(kind="symbols"), _, "phones")
        ):
            return
    raise UserError(
        f"tokenizer.kind={config.root.kind} does not support data.input={data.input} with data.target={data.target}. "
        "voxrepro's docs/settings.md lists the supported combinations."
    )


def train_tokenizer(
    utterances: Sequence[Utterance], config: TokenizerConfig, data: DataConfig, lm_texts: Sequence[str] = ()
) -> Tokenizer:
    """Return a tokenizer for the targets of `utterances`. A tokenizer of transcripts is also trained on `lm_texts`."""
    validate_tokenizer_kind(config, data)
    match config.root:
        case SentencePieceConfig() as piece_config if data.target == "text":
            return SubwordTokenizer.train_vocabulary(utterances, lm_texts, piece_config)
        case SentencePieceConfig() as piece_config:
            return IntentSlotTokenizer.train_vocabulary(utterances, piece_config)
        case _LabelTokenizerConfig(kind="whole"):
            return ClosedSetTokenizer.train_vocabulary(utterances)
        case _LabelTokenizerConfig(kind="tags"):
            return BIOTokenizer.train_vocabulary(utterances)
        case PretrainedTokenizerConfig():
            raise ValueError("tokenizer.kind=pretrained needs a checkpoint: call create_pretrained_tokenizer")
        case _:
            return PhoneTokenizer.train_vocabulary(utterances)


def save_tokenizer(directory: Path, tokenizer: Tokenizer) -> None:
    write_versioned_json(directory / TOKENIZER_FILE, tokenizer)


def load_tokenizer(directory: Path) -> Tokenizer:
    return read_versioned_json(directory / TOKENIZER_FILE, StoredTokenizer).root
