"""The metadata of an exported file: all that prediction needs beside the graph. docs/export.md describes it."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from voxrepro.config.base import Config
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.input_tokenizers import InputTokenizer
from voxrepro.data.versioned_json import DEFAULT_FORMAT_VERSION, parse_versioned_json
from voxrepro.runtime.calibration import Calibration
from voxrepro.tokenizer import StoredTokenizer
from voxrepro.utils.errors import UserError

METADATA_KEY = "voxrepro"
# These two values are in base64.
DOMAIN_MODEL_KEY = "voxrepro.domain_model"  # a safetensors file
TEXT_MODEL_KEY = "voxrepro.text_model"  # a cascade's second model, which is an exported file itself


class ExportMetadata(Config):
    """The JSON value of METADATA_KEY."""

    tokenizer: StoredTokenizer
    input_tokenizer: InputTokenizer | None = Field(discriminator="kind")
    conditioner: WaveformConditioner | None
    calibration: Calibration
    search: dict[str, Any]  # the settings that the graph was traced with
    max_training_seconds: float
    is_off_the_shelf: bool

    def serialize_json(self) -> str:
        return json.dumps({"format_version": DEFAULT_FORMAT_VERSION, **self.model_dump(mode="json")})

    @classmethod
    def parse_properties(cls, properties: dict[str, str], path: Path) -> Self:
        if METADATA_KEY not in properties:
            raise UserError(f"{path} was not written by voxrepro. Write one with: voxrepro export MODEL FILE.onnx")
        return parse_versioned_json(properties[METADATA_KEY], cls, path)
