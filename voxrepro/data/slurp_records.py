"""The schema of SLURP's JSON Lines files, shared by the loader and the scorer."""

from typing import Any, Self

from pydantic import BaseModel, ModelWrapValidatorHandler, NonNegativeInt, ValidationError, model_validator

from voxrepro.config.base import describe_validation_error
from voxrepro.data.semantics import Entity


class _Token(BaseModel):
    surface: str


class _EntitySpan(BaseModel):
    type: str
    span: list[NonNegativeInt]


class _Recording(BaseModel):
    file: str


class SlurpRecord(BaseModel):
    """One annotated sentence of SLURP, with its recordings.

    The release's `intent` and `sentence_annotation` are omitted: both disagree with the official scorer.
    """

    slurp_id: int | str | None = None  # needed only to score by sentence
    sentence: str | None = None
    scenario: str
    action: str
    tokens: list[_Token]
    entities: list[_EntitySpan]
    recordings: list[_Recording] = []

    @model_validator(mode="after")
    def _validate_spans(self) -> Self:
        if any(index >= len(self.tokens) for entity in self.entities for index in entity.span):
            raise ValueError("An entity's span points past the last token")
        return self

    def get_entities(self) -> tuple[Entity, ...]:
        return tuple(
            Entity(entity.type, " ".join(self.tokens[index].surface.lower() for index in entity.span))
            for entity in self.entities
        )


class SkippableSlurpRecord(SlurpRecord):
    """A training or validation record. Invalid labels set `error_message`, so that its recordings can be counted."""

    error_message: str | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _capture_label_errors(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(values)
        except ValidationError as error:
            if not isinstance(values, dict):
                raise
            empty_labels = {"scenario": "", "action": "", "tokens": [], "entities": []}
            return handler(values | empty_labels | {"error_message": describe_validation_error(error)})
