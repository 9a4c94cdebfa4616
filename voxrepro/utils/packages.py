"""The error for a package that an install lacks."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

from voxrepro.utils.errors import UserError


@contextmanager
def report_missing_package() -> Iterator[None]:
    """Convert a failed import to a UserError. A prediction-only install lacks torch, and Python 3.15 onnxruntime."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "voxrepro"):
            raise
        if package == "onnxruntime":
            raise UserError(
                f"ONNX files need onnxruntime, which is not installed for this Python {platform.python_version()}, "
                "and has no build for 3.15 yet. Install voxrepro with Python 3.14 (in a clone: make "
                "PYTHON=python3.14), or use the model's directory."
            ) from None
        raise UserError(
            f"This needs the package {package}, which is not installed. A prediction-only install has only what "
            "exported .onnx files need. Install voxrepro with all its dependencies."
        ) from None
