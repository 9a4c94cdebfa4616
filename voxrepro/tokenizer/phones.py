"""Phone sequences as token ids."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self

from voxrepro.data.manifest import Utterance
from voxrepro.tokenizer.base import END, Tokenizer, assign_token_ids


class PhoneTokenizer(Tokenizer):
    """A tokenizer with one token for each phone in the training data."""

    is_transcriber: ClassVar[bool] = True

    kind: Literal["symbols"] = "symbols"
    symbols: list[str]  # in the order of their token ids, from 1

    @classmethod
    def train_vocabulary(cls, utterances: Sequence[Utterance]) -> Self:
        return cls(symbols=sorted({phone for utterance in utterances for phone in utterance.phones.split()}))

    def __len__(self) -> int:
        return 1 + len(self.symbols)

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        phones = utterance.phones.split()
        if any(phone not in self._token_ids for phone in phones):
            return None
        return [*(self._token_ids[phone] for phone in phones), END]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> str:
        return " ".join(self.symbols[token - 1] for token in tokens)

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *(("phone", symbol) for symbol in self.symbols)]

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return assign_token_ids(self.symbols, 1)
