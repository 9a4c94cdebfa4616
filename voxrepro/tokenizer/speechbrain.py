"""The output of SpeechBrain's SLU models: SentencePiece pieces that spell a dictionary, with `|` for each comma."""

import ast
import re
from collections.abc import Hashable, Sequence

from pydantic import BaseModel

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.sentence_pieces import SentencePieceTokenizer

MALFORMED_SEMANTICS = Semantics("<malformed>")

# The first colon is inside the quotes in the training targets too, so this format is not a Python literal.
_FSC_PATTERN = re.compile(
    r'\{"action:" "(?P<action>[^"]*)"\| "object": "(?P<object>[^"]*)"\| "location": "(?P<location>[^"]*)"\}'
)


class _SlurpEntity(BaseModel):
    type: str
    filler: str


class _SlurpFrame(BaseModel):
    scenario: str
    action: str
    entities: list[_SlurpEntity]


class SpeechBrainTokenizer(SentencePieceTokenizer):
    """A tokenizer for decoding only. Token ids are piece ids, and the unknown piece serves as the end token."""

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        raise NotImplementedError("SpeechBrain's SLU models cannot be trained.")

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> Semantics:
        return parse_semantics(self._processor.decode(list(tokens)))

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *self._list_piece_keys()]


def parse_semantics(text: str) -> Semantics:
    """Return the semantics in the format of Fluent Speech Commands or of SLURP, or else MALFORMED_SEMANTICS.

    Intents are named as in those corpora's manifests. Fillers are unchanged, as in SpeechBrain's published scores.
    """
    if match := _FSC_PATTERN.fullmatch(text):
        return Semantics("_".join(match.groups()), tuple(Entity(*slot) for slot in match.groupdict().items()))
    try:
        frame = _SlurpFrame.model_validate(ast.literal_eval(text.replace("|", ",")))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):  # all that literal_eval documents
        return MALFORMED_SEMANTICS
    entities = tuple(Entity(entity.type, entity.filler) for entity in frame.entities)
    return Semantics(f"{frame.scenario}_{frame.action}", entities)
