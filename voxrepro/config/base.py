"""The base class of all settings, and validation whose errors name the invalid key."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from voxrepro.utils.errors import UserError

_MAX_REPORTED_ERRORS = 10


def _validate_bounds[Number: (int, float)](bounds: tuple[Number, Number]) -> tuple[Number, Number]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


type Range[Number: (int, float)] = Annotated[tuple[Number, Number], AfterValidator(_validate_bounds)]
Probability = Annotated[float, Field(ge=0, lt=1)]

_UNNAMED_STREAM = "<byte string>"  # in the errors of ruamel.yaml


class Config(BaseModel):
    """Immutable settings that reject unknown keys and non-finite numbers."""

    # A process validates few of the classes that it imports, so each one's validator is built at its first use.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def parse_config[Model: BaseModel](schema: type[Model], values: object, source: Path | str, section: str = "") -> Model:
    """Return `values` validated against `schema`. An error names the file `source` and the key below `section`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{source}: {describe_validation_error(error, section, values)}") from None


def describe_validation_error(error: ValidationError, section: str = "", values: object = None) -> str:
    return " ".join(
        _describe_field_error(details, _format_key_path(section, details["loc"], values))
        for details in error.errors()[:_MAX_REPORTED_ERRORS]
    )


def _format_key_path(section: str, error_location: tuple[int | str, ...], values: object) -> str:
    """Return the dotted key of a value, without the union tags (values of `kind`) that pydantic inserts."""
    keys = [section] if section else []
    for part in error_location:
        is_union_tag = isinstance(values, dict) and part not in values and values.get("kind") == part
        if not is_union_tag:
            keys.append(str(part))
            values = values.get(part) if isinstance(values, dict) else None
    return ".".join(keys)


def _describe_field_error(details: Mapping[str, Any], key: str) -> str:
    if details["type"] == "union_tag_not_found":
        return f"'{key}.kind' is missing. Add it."
    if details["type"] == "extra_forbidden":
        return f"'{key}' is not a setting. Correct its spelling or remove it. voxrepro's docs/settings.md lists them."
    if details["type"] == "missing":
        return f"'{key}' is missing. Add it."
    reason = details["msg"].removeprefix("Value error, ")
    if not key:
        return f"{reason}. Correct it."
    value_clause = "" if isinstance(details["input"], dict | list) else f" is {details['input']!r}"
    return f"'{key}'{value_clause}: {reason[0].lower()}{reason[1:]}. Correct it."


def read_yaml(path: Path, content: bytes | None = None) -> Any:
    """Parse YAML 1.2, as DVC does: 3e-5 is a number, and a duplicate key is an error.

    If `content` is given, it is parsed instead of the file at `path`.
    """
    try:
        return deepcopy(_parse_yaml(path.read_bytes() if content is None else content))
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). Restore it, for instance from git.") from None
    except (YAMLError, ValueError) as error:
        reason = str(error).partition("To suppress this check")[0].strip()  # the rest concerns ruamel.yaml's API
        raise UserError(f"{path} is not valid YAML. Correct it: {reason.replace(_UNNAMED_STREAM, str(path))}") from None


@lru_cache(maxsize=64)
def _parse_yaml(content: bytes) -> Any:
    """The parser is pure Python, and a stage reads its settings and pipelines several times."""
    return YAML(typ="safe", pure=True).load(content)
