"""The vocabulary of a CTC head over characters: a pretrained one, or its adaptation to a corpus."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self

from voxrepro.data.manifest import Utterance
from voxrepro.data.text_normalization import normalize_ctc_target
from voxrepro.tokenizer.base import END, Tokenizer, assign_token_ids

_MIN_HEAD_COVERAGE = 0.5  # of the training text; below it, the alphabet of a pretrained head is of another script


def detect_letter_case(text: str) -> Literal["lower", "upper"]:
    return "upper" if text.isupper() else "lower"


class CTCVocabularyTokenizer(Tokenizer):
    """A tokenizer whose transcript is the concatenation of its tokens' texts."""

    is_transcriber: ClassVar[bool] = True

    kind: Literal["characters"] = "characters"
    symbols: list[str]  # by token id, from 1: a space for the word delimiter, and empty for a special token
    letter_case: Literal["lower", "upper"] | None = None  # which targets are converted to
    is_verbatim: bool = True  # targets keep their punctuation
    suppresses_hallucinations: bool = False  # steady noise has no words, however loud it is

    @classmethod
    def train_vocabulary(cls, texts: Sequence[str], head_symbols: Sequence[str], is_verbatim: bool) -> Self:
        """Return the characters of `texts`, with those of a pretrained head if it is of the same script.

        The letters are capitals if `texts` has only capitals, and otherwise lower case.
        """
        has_dotless_i = any("\N{LATIN SMALL LETTER DOTLESS I}" in text for text in texts)
        letter_case = detect_letter_case(" ".join(texts))
        symbols = ["\N{LATIN SMALL LETTER DOTLESS I}"] if has_dotless_i else []
        converter = cls(symbols=symbols, letter_case=letter_case, is_verbatim=is_verbatim)
        counts = Counter(character for text in texts for character in converter._convert_text(text))
        head_characters = {converter._convert_text(symbol) for symbol in head_symbols if symbol.isalpha()}
        covered_count = sum(counts[character] for character in head_characters)
        is_same_script = covered_count >= _MIN_HEAD_COVERAGE * (counts.total() - counts[" "])
        characters = {" ", *counts, *("".join(head_characters) if is_same_script else "")}
        return cls(symbols=sorted(characters), letter_case=letter_case, is_verbatim=is_verbatim)

    def __len__(self) -> int:
        return 1 + len(self.symbols)

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        characters = self._convert_text(utterance.text)
        if any(character not in self._token_ids for character in characters):
            return None
        return [*(self._token_ids[character] for character in characters), END]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> str:
        return " ".join("".join(self.symbols[token - 1] for token in tokens).split())

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *(("character", symbol or token) for token, symbol in enumerate(self.symbols, start=1))]

    def _convert_text(self, text: str) -> str:
        if not self.is_verbatim:
            text = normalize_ctc_target(text, "\N{LATIN SMALL LETTER DOTLESS I}" in self._token_ids)
        if self.letter_case:
            text = text.upper() if self.letter_case == "upper" else text.lower()
        return " ".join(text.split())

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return assign_token_ids(self.symbols, 1)
