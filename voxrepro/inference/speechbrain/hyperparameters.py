"""A SpeechBrain model's hyperparams.yaml, read as data: its tags, which name code to execute, are ignored."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from voxrepro.config.base import parse_config
from voxrepro.utils.errors import UserError, get_first_line

HYPERPARAMETERS_FILE = "hyperparams.yaml"
SUPPORTED_MODELS = (
    "speechbrain/slu-direct-fluent-speech-commands-librispeech-asr and speechbrain/SLU-direct-SLURP-hubert-enc"
)
_MAX_REFERENCE_DEPTH = 2  # that of scorer.weights.coverage


def _require_value(expected: object) -> AfterValidator:
    def validate_value(value: object) -> object:
        if value != expected:
            raise ValueError(f"only {expected} is supported")
        return value

    return AfterValidator(validate_value)


class _ScorerBuilder(BaseModel):
    weights: dict[str, Annotated[float, _require_value(0)]] = {}


class _BeamSearcher(BaseModel):
    """The arguments of `S2SRNNBeamSearcher`, with its defaults."""

    beam_size: int = Field(ge=1, le=1000)
    max_decode_ratio: float = Field(gt=0, le=10)  # steps per encoder frame
    temperature: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    eos_threshold: float = Field(default=1.5, ge=1, allow_inf_nan=False)
    using_eos_threshold: bool = True
    length_normalization: bool = True
    min_decode_ratio: Annotated[float, _require_value(0)] = 0
    bos_index: Annotated[int, _require_value(0)] = 0
    eos_index: Annotated[int, _require_value(0)] = 0
    using_max_attn_shift: Annotated[bool, _require_value(False)] = False
    coverage_penalty: Annotated[float, _require_value(0)] = 0  # before SpeechBrain 1.0, which has `scorer` instead
    scorer: _ScorerBuilder = _ScorerBuilder()


class _Decoder(BaseModel):
    scaling: Annotated[float, _require_value(1)] = 1  # of the attention's energies


class HubertSettings(BaseModel):
    """The arguments of SpeechBrain's wrapper of a transformers model."""

    source: str  # the base model, of which only the configuration is used
    output_norm: bool = False


class Hyperparameters(BaseModel):
    """The settings that cannot be inferred from the weights, by SpeechBrain's names."""

    beam_searcher: _BeamSearcher
    dec: _Decoder = _Decoder()
    sample_rate: Annotated[int, _require_value(16_000)] = 16_000
    asr_model_source: str = ""  # the repository of the frozen encoder, for a model without `hubert`
    hubert: HubertSettings | None = None


def read_hyperparameters(directory: Path) -> Hyperparameters:
    path = directory / HYPERPARAMETERS_FILE
    yaml = YAML(typ="base", pure=True)  # it constructs only strings, lists and dictionaries
    yaml.allow_duplicate_keys = True
    try:
        values = yaml.load(path)
    except (OSError, YAMLError) as error:
        raise UserError(f"{path} cannot be read. Copy it again. The cause: {get_first_line(error)}") from None
    settings = _resolve_references(values) if isinstance(values, dict) else {}
    if isinstance(modules := settings.get("modules"), dict):  # SpeechBrain's inference code uses these names
        settings |= modules
    if not settings.keys() & {"asr_model_source", "hubert"}:
        raise UserError(
            f"{path} has neither asr_model_source nor hubert, so it is not that of a direct SLU model. SpeechBrain's "
            f"supported models are {SUPPORTED_MODELS}."
        )
    return parse_config(Hyperparameters, settings, path)


def _resolve_references(values: dict[str, Any]) -> dict[str, Any]:
    """Replace each `!ref <key>` in the first levels of `values` with the value of that earlier top-level key."""
    resolved: dict[str, Any] = {}

    def resolve_value(value: Any, depth: int) -> Any:
        if isinstance(value, dict) and depth < _MAX_REFERENCE_DEPTH:
            return {name: resolve_value(item, depth + 1) for name, item in value.items()}
        match = re.fullmatch(r"<(\w+)>", value) if isinstance(value, str) else None
        return resolved.get(match[1], value) if match else value

    for key, value in values.items():
        resolved[key] = resolve_value(value, 0)
    return resolved
