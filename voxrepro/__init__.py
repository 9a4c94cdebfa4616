"""Reproducible speech recipes as DVC pipelines."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from voxrepro.utils.errors import UserError

if TYPE_CHECKING:
    from voxrepro.runtime.predictor import Predictor

__all__ = ["UserError", "load"]


def load(model: str | os.PathLike[str], device: str | None = None, language: str | None = None) -> "Predictor":
    """Return the predictor of a model directory, a Hugging Face repository that contains one, or an exported file.

    A path object is always local. The default `device` is CUDA if it is available, and else the CPU; an exported file
    runs on the CPU. The model may be an off-the-shelf Whisper or CTC model. Without `language`, such as "fr", Whisper
    detects it.
    """
    from voxrepro.loading import load_named_model  # not at the top, since every command imports this module
    from voxrepro.runtime.predictor import Predictor

    name = model if isinstance(model, str) else str(Path(model).absolute())
    recognizer, calibration, _ = load_named_model(name, device, language)
    return Predictor(recognizer, calibration)
