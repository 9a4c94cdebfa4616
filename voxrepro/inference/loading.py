"""Loading a complete model directory."""

import logging
from pathlib import Path

import torch
from pydantic import Field

from voxrepro.config.base import Config
from voxrepro.config.model_files import CONFIG_FILE, DECODE_FILE, DOMAIN_FILE, TOKENIZER_FILE, WEIGHTS_FILE
from voxrepro.data.model_digests import create_mixed_runs_error, describe_restore_command, verify_digests
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.inference.cascade import CascadeRecognizer
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.pretrained import PretrainedRecognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.speechbrain import is_speechbrain_directory, load_speechbrain_recognizer
from voxrepro.nn.model_io import has_digests
from voxrepro.nn.pretrained_models import is_pretrained_model
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.domain import DomainModel
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


class InferenceConfig(Config):
    """The schema of decode.json."""

    search: DecodeConfig
    calibration: Calibration
    is_cascade: bool = False
    is_untuned: bool = False  # fine-tuning did not improve on the off-the-shelf model, which this is
    digests: dict[str, str] = Field(default_factory=dict)  # of the files that the calibration is for, by relative path


def load_recognizer(
    model_directory: Path,
    device: torch.device | str | None = None,
    language: str | None = None,
    is_exact: bool = False,
    is_fp32: bool = False,
) -> tuple[Recognizer, Calibration]:
    """Return the recognizer with its stored search settings. A directory that mixes several runs raises UserError.

    `language` and `is_exact` apply to an off-the-shelf Whisper. `is_fp32` overrides the stored precision.
    """
    is_speechbrain = is_speechbrain_directory(model_directory)  # it may have a config.json too
    if not is_speechbrain and is_pretrained_model(model_directory):
        return PretrainedRecognizer.load_pretrained(model_directory, device, language, is_exact), Calibration()
    if language:
        log.warning("language=%s is ignored, since %s has no language setting.", language, model_directory)
    if is_speechbrain:
        return load_speechbrain_recognizer(model_directory, device), Calibration()
    for name in (DECODE_FILE, CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE):
        if not (model_directory / name).is_file():
            raise UserError(
                f"{model_directory / name} is missing. Use a complete model directory, as dvc repro writes it to "
                f"models/. {describe_restore_command(model_directory)}"
            )
    config = read_versioned_json(model_directory / DECODE_FILE, InferenceConfig)
    if not config.digests and has_digests(model_directory):
        raise create_mixed_runs_error(model_directory, DECODE_FILE, CONFIG_FILE)
    verify_digests(model_directory, config.digests, DECODE_FILE)
    recognizer_class: type[Recognizer] = PretrainedRecognizer if config.is_untuned else Recognizer
    if config.is_cascade:
        recognizer_class = CascadeRecognizer
    search = config.search.model_copy(update={"precision": "fp32"}) if is_fp32 else config.search
    recognizer = recognizer_class.load_directory(model_directory, search, device)
    if DOMAIN_FILE in config.digests:
        recognizer.domain_model = DomainModel.load_file(model_directory / DOMAIN_FILE)
    return recognizer, config.calibration
