"""Lets a thin workspace import `voxrepro.stages` from an editable install. A wheel has the package itself here."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "stages")]
