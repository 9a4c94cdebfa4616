"""A recipe's settings file, and the overrides in params.yaml that apply to it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from voxrepro.config.base import Config
from voxrepro.config.initial_model import InitialModel

InputType = Literal["audio", "text"]
TargetType = Literal["semantics", "phones", "text"]
PhoneSet = Literal[60, 48, 39]

# Names become stage names, file names and arguments of a shell command.
NAME_PATTERN = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]

OVERRIDDEN_SECTIONS = {"lr": "train", "epochs": "train", "beam": "decode"}


class Overrides(Config):
    """The keys of params.yaml that apply to every recipe. None keeps the value in the recipe's settings."""

    lr: PositiveFloat | None
    epochs: PositiveInt | None
    beam: PositiveInt | None
    seed: NonNegativeInt = Field(lt=2**63)

    def get_active_values(self) -> dict[str, float]:
        return {key: value for key in OVERRIDDEN_SECTIONS if (value := getattr(self, key)) is not None}


class DataConfig(Config):
    """The `data` section: the model's input and target, and the selection of training utterances."""

    input: InputType
    target: TargetType
    drop_held_out_sentences: bool | Literal["auto"] = False  # auto: only on a benchmark corpus
    timit_phones: PhoneSet = 39


class ReportConfig(Config):
    """The `report` section."""

    embed_audio: bool = False  # copy recordings into the page, instead of linking to them
    # For the model card. `model` is the trained model's own license.
    licenses: dict[Literal["corpus", "noise", "rooms", "base_model", "model"], str] = Field(default_factory=dict)


class RecipeSettings(Config):
    """The content of a recipe's settings file. Each dictionary section is validated by the package that uses it."""

    reference_corpus: str  # the corpus format that `sample` and `download` refer to
    start: InitialModel | None = None
    then: Name | None = None  # for a cascade: the recipe that `voxrepro add` copies as its text recipe
    data: DataConfig
    tokenizer: dict[str, Any]
    frontend: dict[str, Any]
    augment: dict[str, Any] = Field(default_factory=dict)
    features: dict[str, Any] = Field(default_factory=dict)
    model: dict[str, Any]
    train: dict[str, Any]
    language_model: dict[str, Any] | None = None
    decode: dict[str, Any]
    report: ReportConfig = ReportConfig()

    @model_validator(mode="after")
    def _validate_cascade(self) -> Self:
        if self.then and (self.data.input, self.data.target) != ("audio", "text"):
            raise ValueError("`then` needs data.input: audio and data.target: text")
        return self

    @property
    def scored_target(self) -> TargetType:
        """The target type that is scored: a cascade is trained on text and scored on semantics."""
        return "semantics" if self.then else self.data.target

    @property
    def starts_from_recognizer(self) -> bool:
        """Whether the vocabulary and the head, and not only the encoder, are those of `frontend.model`."""
        return self.tokenizer.get("kind") == "pretrained"

    @property
    def uses_grammar(self) -> bool:
        """Whether the pretrained recognizer is constrained to its corpus's sentences, which give the semantics."""
        return self.starts_from_recognizer and self.data.target == "semantics"

    @property
    def has_baseline(self) -> bool:
        """Whether the untuned `frontend.model` is scored too, and competes as epoch 0."""
        return self.starts_from_recognizer and not self.uses_grammar

    @property
    def is_text_to_semantics(self) -> bool:
        return (self.data.input, self.data.target) == ("text", "semantics")

    def apply_overrides(self, values: Mapping[str, float]) -> Self:
        sections = {section: dict(getattr(self, section)) for section in OVERRIDDEN_SECTIONS.values()}
        for key, value in values.items():
            sections[OVERRIDDEN_SECTIONS[key]][key] = value
        return self.model_copy(update=sections)
