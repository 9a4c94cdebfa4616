"""Loading a model with its backend: ONNX Runtime for an exported file, and torch for anything else."""

from pathlib import Path
from typing import Any, NamedTuple

from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.recognizer import BaseRecognizer
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import is_exported_file, resolve_model_directory
from voxrepro.utils.packages import report_missing_package


class LoadedModel(NamedTuple):
    """A recognizer, its calibration, and the local file or directory that they came from."""

    recognizer: BaseRecognizer[Any]
    calibration: Calibration
    path: Path


def load_named_model(
    model: str, device: str | None = None, language: str | None = None, is_exact: bool = False
) -> LoadedModel:
    """Return the model that `voxrepro.load` does for these arguments. `is_exact` is `voxrepro evaluate --exact`."""
    # Each backend is imported only when it is used: torch takes seconds, and a prediction-only install lacks it.
    if is_exported_file(model):
        from voxrepro.runtime.onnx_recognizer import load_exported_file

        if is_exact:
            raise UserError(f"--exact cannot change the graph of {model}. Omit it, or pass the model's directory.")
        path = Path(model).expanduser()
        return LoadedModel(*load_exported_file(path, device, language), path)
    path = resolve_model_directory(model)
    with report_missing_package():
        from voxrepro.inference.loading import load_recognizer

    return LoadedModel(*load_recognizer(path, device, language, is_exact), path)
