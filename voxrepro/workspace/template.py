"""The files that a new workspace starts with, and the built-in presets."""

from pathlib import Path

from voxrepro.workspace.environment import IS_WHEEL, PACKAGE_DIRECTORY
from voxrepro.workspace.params import Preset

# A wheel has a copy of these files of the repository.
TEMPLATE_DIRECTORY = PACKAGE_DIRECTORY / "_template" if IS_WHEEL else PACKAGE_DIRECTORY.parent
_LINE_LISTS = (".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore")
_OPTIONAL_FILES = (".dvc/config", "data/README.md", "models/README.md", "metrics/README.md")

EMPTY_PIPELINE = b"""\
# The last stage of each recipe in use, which `voxrepro add` writes. It pulls in the others from pipelines/.
stages: {}
"""
EMPTY_PARAMS = b"""\
# These three replace the value in every recipe's own file; null leaves it as it is.
lr: null
epochs: null
beam: null
seed: 0

# `voxrepro add` edits the rest. A recipe's settings are in params/<preset>/<recipe>.yaml.
recipes: {}
corpora:
  generated: {}
  external: {}
"""


def build_support_files(root: Path) -> dict[Path, bytes]:
    """Return the files for git and DVC. One that exists is kept, and a list of patterns gains the lines it lacks."""
    files = {
        root / name: (TEMPLATE_DIRECTORY / name).read_bytes() for name in _OPTIONAL_FILES if not (root / name).exists()
    }
    for name in _LINE_LISTS:
        lines = (root / name).read_bytes().splitlines() if (root / name).is_file() else []
        lines += [line for line in (TEMPLATE_DIRECTORY / name).read_bytes().splitlines() if line not in lines]
        files[root / name] = b"".join(line + b"\n" for line in lines)
    return files


def list_builtin_recipes() -> list[str]:
    return sorted(path.stem for path in TEMPLATE_DIRECTORY.glob("params/quick/*.yaml"))


def read_builtin_preset(name: str, preset: Preset) -> bytes | None:
    path = TEMPLATE_DIRECTORY / "params" / preset / f"{name}.yaml"
    return path.read_bytes() if path.is_file() else None
