"""The tokenization of a text model's input. It needs no torch, so that an exported model uses the same code."""

from bisect import bisect_right
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from voxrepro.config.base import Config
from voxrepro.data.text_normalization import locate_words, split_words

UNIT_PADDING_ID = 0  # also for an unknown unit
PIECE_PADDING_ID = -1
MAX_PIECE_COUNT = 512
_MAX_UNITS_PER_WORD = 24  # covers the 3-grams and 4-grams of 12 characters; a longer word keeps its first units


class CharNgramTokenizer(Config):
    """A tokenizer whose units are whole words and character n-grams."""

    kind: Literal["words"] = "words"
    ngram_sizes: tuple[int, int]  # the minimum and maximum n
    units: list[str]

    def tokenize_text(self, text: str) -> np.ndarray:
        """Return the unit IDs, of shape (words, units)."""
        padded_ids = []
        for word in split_words(text):
            ids = [self._unit_ids.get(unit, UNIT_PADDING_ID) for unit in extract_units(word, self.ngram_sizes)]
            padded_ids.append(ids + [UNIT_PADDING_ID] * (_MAX_UNITS_PER_WORD - len(ids)))
        return np.array(padded_ids, np.int32)

    @cached_property
    def _unit_ids(self) -> dict[str, int]:
        return {unit: unit_id for unit_id, unit in enumerate(self.units, start=UNIT_PADDING_ID + 1)}


class PieceTokenizer(Config):
    """The subword tokenizer of a BERT or RoBERTa model."""

    kind: Literal["pieces"] = "pieces"
    pieces: str  # as the tokenizers library serializes it

    @model_validator(mode="after")
    def _validate_pieces(self) -> Self:
        _ = self._backend
        return self

    def tokenize_text(self, text: str) -> np.ndarray:
        """Return (pieces, 2): each subword piece's ID, and the number of words that start in it.

        Padding follows if there are more words than pieces, so that the length is an upper bound on both.
        """
        folded_text = ""
        word_starts = []
        previous_end = 0
        for word in locate_words(text):
            if word.start > previous_end or not folded_text:
                folded_text += " "
            word_starts.append(len(folded_text))
            folded_text += word.folded
            previous_end = word.end
        encoding = self._backend.encode(folded_text)
        piece_ends = [end for _, end in encoding.offsets[1:-1]]
        word_counts = [0] * len(encoding)
        for start in word_starts:
            word_counts[1 + bisect_right(piece_ends, start)] += 1
        start_piece, *pieces, end_piece = zip(encoding.ids, word_counts, strict=True)
        if len(encoding) > MAX_PIECE_COUNT:  # keep each word's first piece; the limit on words ensures that those fit
            pieces = [(piece_id, word_count) for piece_id, word_count in pieces if word_count]
        padding = [(PIECE_PADDING_ID, 0)] * (len(word_starts) - len(pieces) - 2)
        return np.array([start_piece, *pieces, end_piece, *padding], np.int32)

    @cached_property
    def _backend(self) -> Any:
        import tokenizers

        try:
            return tokenizers.Tokenizer.from_str(self.pieces)
        except Exception as error:  # tokenizers raises no narrower type
            raise ValueError(error) from None


InputTokenizer = CharNgramTokenizer | PieceTokenizer


def extract_units(word: str, ngram_sizes: tuple[int, int]) -> list[str]:
    delimited_word = f" {word} "
    min_size, max_size = ngram_sizes
    ngrams = (
        delimited_word[start : start + size]
        for start in range(len(delimited_word))
        for size in range(min_size, max_size + 1)
        if start + size <= len(delimited_word)
    )
    return list(dict.fromkeys([delimited_word, *ngrams]))[:_MAX_UNITS_PER_WORD]
