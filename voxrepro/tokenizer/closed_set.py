"""Semantics as classification over the combinations of intent and slots in the training data."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Literal, Self

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Semantics
from voxrepro.tokenizer.base import END, START_STATE, GrammarRule, Tokenizer, assign_token_ids
from voxrepro.tokenizer.filler_case import apply_filler_case, select_filler_cases
from voxrepro.utils.errors import UserError

MAX_MEANING_COUNT = 5000  # the search's memory is quadratic in the size of the vocabulary


class ClosedSetTokenizer(Tokenizer):
    """A tokenizer with one token for each distinct training target, so that no other combination can be predicted."""

    kind: Literal["whole"] = "whole"
    meanings: list[Semantics]  # in the order of their token ids, from 1

    @classmethod
    def train_vocabulary(cls, utterances: Sequence[Utterance]) -> Self:
        cases = select_filler_cases(utterances)
        meanings = {
            Semantics(utterance.intent, tuple(apply_filler_case(cases, entity) for entity in utterance.entities))
            for utterance in utterances
        }
        if len(meanings) > MAX_MEANING_COUNT:
            raise UserError(
                f"tokenizer.kind=whole has a token for each combination of intent and slots, and the corpus has "
                f"{len(meanings)}, which exceeds the limit of {MAX_MEANING_COUNT}. Add the recipe --like slurp_direct."
            )
        return cls(meanings=sorted(meanings))

    def __len__(self) -> int:
        return 1 + len(self.meanings)

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        token = self._token_ids.get(utterance.semantics.fold_fillers())
        return [token, END] if token else None

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> Semantics:
        return self.meanings[tokens[0] - 1]

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *self.meanings]

    def build_grammar(self) -> list[GrammarRule]:
        """Return the rules for `label end`."""
        return [(START_STATE, range(1, len(self)), "label"), ("label", [END], START_STATE)]

    @cached_property
    def _token_ids(self) -> dict[Semantics, int]:
        return assign_token_ids([meaning.fold_fillers() for meaning in self.meanings], 1)
