"""SentencePiece models with byte fallback, which can encode any text."""

import base64
import io
import random
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import sentencepiece
from pydantic import Field, PositiveInt, model_validator

from voxrepro.config.base import Config
from voxrepro.tokenizer.base import Tokenizer

_RESERVED_PIECE_COUNT = 257  # the unknown piece, and 256 byte pieces for characters outside the alphabet


class SentencePieceConfig(Config):
    """The settings for training a SentencePiece model."""

    kind: Literal["unigram", "bpe", "char"]
    size: PositiveInt = 500  # the maximum number of pieces beyond the alphabet, which may have thousands of characters
    coverage: float = Field(1.0, ge=0.98, le=1)  # the fraction of the text whose characters are in the alphabet
    max_sentences: PositiveInt | None = None
    transcript: bool = False  # the transcript precedes the semantics, if the corpus has one


class SentencePieceTokenizer(Tokenizer):
    """The base of the tokenizers that contain a SentencePiece model."""

    sentencepiece: str  # the serialized model, in base64

    @model_validator(mode="after")
    def _validate_sentencepiece(self) -> Self:
        """Parse the model eagerly, so that a corrupt one is reported with the name of its file."""
        _ = self._processor
        return self

    def _list_piece_keys(self) -> list[tuple[str, str]]:
        """Return the vocabulary key of each piece but the unknown piece, which has no token."""
        piece_ids = range(1, self._processor.get_piece_size())
        return [("piece", self._processor.id_to_piece(piece_id)) for piece_id in piece_ids]

    @cached_property
    def _processor(self) -> Any:
        try:
            return sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(self.sentencepiece))
        except RuntimeError:
            raise ValueError("The field 'sentencepiece' is not a valid SentencePiece model") from None


def train_sentence_pieces(texts: Sequence[str], config: SentencePieceConfig, split_by_script: bool) -> str:
    """Return the serialized model, in base64.

    Without `split_by_script`, a piece may mix letters and punctuation, so that `don't` and `[noise]` can each be one.
    """
    if config.max_sentences and config.max_sentences < len(texts):
        texts = random.Random(0).sample(texts, config.max_sentences)
    alphabet = {" "}.union(*texts)
    model_buffer = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model_buffer,
        model_type=config.kind,
        vocab_size=config.size + len(alphabet) + _RESERVED_PIECE_COUNT,
        hard_vocab_limit=False,
        max_sentence_length=2**16,  # the trainer drops longer sentences, and fails if none remains
        character_coverage=config.coverage,
        byte_fallback=True,
        split_by_unicode_script=split_by_script,
        normalization_rule_name="identity",
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # the pieces' scores depend on the order of summation
        minloglevel=2,
    )
    return base64.b64encode(model_buffer.getvalue()).decode()
