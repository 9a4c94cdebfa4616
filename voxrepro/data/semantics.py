"""The output of a model for one utterance: an intent with slots, or a transcript."""

from typing import NamedTuple, Self

from voxrepro.data.text_normalization import fold_text


class Entity(NamedTuple):
    """A slot: its type, the words that fill it, and their character offsets in the sentence, if those are known.

    Equality and hashing ignore the offsets, so that a slot from speech equals the same slot from text.
    """

    type: str
    filler: str
    start: int | None = None
    end: int | None = None  # exclusive

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and self[:2] == other[:2]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: tuple[object, ...]) -> bool:
        return self[:2] < other[:2]

    def __hash__(self) -> int:
        return hash(self[:2])

    def fold_filler(self) -> Self:
        return type(self)(self.type, fold_text(self.filler))

    def format_annotation(self) -> str:
        return f"[{self.type} : {self.filler}]"


class Semantics(NamedTuple):
    """The intent and the slots of an utterance."""

    intent: str
    entities: tuple[Entity, ...] = ()

    def fold_fillers(self) -> Self:
        """Return the semantics with case-folded fillers and no offsets: the key by which they are compared."""
        return self._replace(entities=tuple(entity.fold_filler() for entity in self.entities))


ModelOutput = Semantics | str


def serialize_output(output: ModelOutput) -> dict[str, object]:
    """Return the fields that represent `output` in a prediction's JSON object. Unknown offsets are omitted."""
    if isinstance(output, str):
        return {"text": output}
    entities = [
        {key: value for key, value in entity._asdict().items() if value is not None} for entity in output.entities
    ]
    return {"intent": output.intent, "entities": entities}
