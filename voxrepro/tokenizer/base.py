"""The tokenizer interface, and the finite-state grammar of valid token sequences."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

from voxrepro.config.base import Config
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import ModelOutput

END = 0  # the end-of-sequence token, which is also the decoder's start token and the CTC blank

# A transition of a finite-state grammar: the source state, the tokens that it accepts, and the destination state.
GrammarRule = tuple[str, Sequence[int], str]
START_STATE = "start"  # also the destination of the end token


class Tokenizer(Config, ABC):
    """A mapping between targets and token ids. Its fields are its entire state, and are stored as JSON."""

    is_transcriber: ClassVar[bool] = False  # its output is a transcript, and not semantics
    needs_margins: ClassVar[bool] = False  # its confidence uses the margins over rival hypotheses, with no domain model

    @property
    def base_tokenizer(self) -> "Tokenizer":
        """The tokenizer whose vocabulary this one restricts, or else itself."""
        return self

    @property
    def language(self) -> str | None:
        """The code of the language that every target declares, if there is one."""
        return None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode_target(self, utterance: Utterance) -> list[int] | None:
        """Return the target's tokens including the end token, or None if it has a label outside the vocabulary."""

    @abstractmethod
    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> ModelOutput:
        """Return the output for `tokens`, which follow the grammar and exclude the end token.

        `text` is the input of a text model.
        """

    @abstractmethod
    def get_vocabulary(self) -> list[Hashable]:
        """Return a key for each token id. Tokens with the same meaning have equal keys in all tokenizers."""

    def build_grammar(self) -> list[GrammarRule]:
        """Return the transitions that generate the valid token sequences. By default, every sequence is valid."""
        return [(START_STATE, range(len(self)), START_STATE)]

    def decode_transcript(self, tokens: Sequence[int]) -> str | None:
        """Return the transcript that precedes the semantics in `tokens`, or None if the targets have none."""
        return None

    def decode_language(self, tokens: Sequence[int]) -> str | None:
        """Return the code of the language that `tokens` declare, or None if the targets declare none."""
        return None


def map_end_token(token: int, end_token: int) -> int:
    """Convert between our token ids and those of a pretrained vocabulary, which has `end_token` in place of END."""
    return {END: end_token, end_token: END}.get(token, token)


def assign_token_ids[Label](labels: Sequence[Label], first_id: int) -> dict[Label, int]:
    return {label: token for token, label in enumerate(labels, start=first_id)}


def collect_intents_and_slots(utterances: Sequence[Utterance]) -> tuple[list[str], list[str]]:
    """Return the distinct intents and the distinct slot types, each sorted."""
    intents = {utterance.intent for utterance in utterances}
    slots = {entity.type for utterance in utterances for entity in utterance.entities}
    return sorted(intents), sorted(slots)
