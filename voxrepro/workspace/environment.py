"""The code that a workspace's stages run: a clone's own files, or the installed packages that a thin workspace pins."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from voxrepro.utils.errors import UserError
from voxrepro.version import __version__
from voxrepro.workspace.dag import Stage
from voxrepro.workspace.layout import Workspace

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the stages inside the package, and a clone beside it.
IS_WHEEL = (PACKAGE_DIRECTORY / "stages").is_dir()
STAGES_DIRECTORY = (PACKAGE_DIRECTORY if IS_WHEEL else PACKAGE_DIRECTORY.parent) / "stages"
COMMON_PACKAGES = ("config", "data")
FORMAT_1_RECORD = ".voxrepro/starter.zip"  # what marks a workspace that has its own copy of the code

_PIN_HEADER = "# The versions that this workspace's stages run with. `voxrepro init --update` pins the installed ones."
_PIN_FILES = ("requirements.txt", "requirements-voxrepro.txt")  # the second is for a project that has the first


def find_pin_path(workspace: Workspace) -> Path | None:
    """Return the requirements file of a thin workspace, or None in a clone."""
    paths = (workspace.root / name for name in _PIN_FILES)
    return next((path for path in paths if (workspace.read_file(path) or b"").startswith(_PIN_HEADER.encode())), None)


def build_pin_file(workspace: Workspace) -> dict[Path, bytes]:
    """Return the requirements file that pins the installed packages, and keeps the lines that the user added."""
    default_path, fallback_path = (workspace.root / name for name in _PIN_FILES)
    path = find_pin_path(workspace) or (fallback_path if default_path.exists() else default_path)
    pins = _list_pins()
    pinned_names = tuple(pin.partition("==")[0] + "==" for pin in pins)
    previous_lines = (workspace.read_file(path) or b"").decode().splitlines()[1:]
    other_lines = [line for line in previous_lines if not line.startswith(pinned_names)]
    return {path: "\n".join([_PIN_HEADER, *pins, *other_lines, ""]).encode()}


def is_running_clone(workspace: Workspace) -> bool:
    return (workspace.root / "voxrepro").resolve() == PACKAGE_DIRECTORY.resolve()


def check_workspace_format(workspace: Workspace) -> None:
    if (workspace.root / FORMAT_1_RECORD).exists():
        raise UserError(f"{workspace.root.resolve()} is a workspace of voxrepro 0.1. Run: voxrepro init --update")


def check_environment(workspace: Workspace) -> None:
    """Raise UserError unless the running code is the code that the workspace records."""
    if pin_path := find_pin_path(workspace):
        pins = pin_path.read_text(encoding="utf-8").splitlines()
        for installed in _list_pins():
            if installed not in pins:
                name = installed.partition("==")[0]
                pinned = next((pin for pin in pins if pin.startswith(f"{name}==")), f"no {name}")
                raise UserError(
                    f"{pin_path} pins another version of {name} than the installed one.\n  pinned:    {pinned}\n"
                    f"  installed: {installed}\nInstall the pinned version. Or pin the installed one, after which "
                    "every stage runs again: voxrepro init --update"
                )
    elif not is_running_clone(workspace):
        raise UserError(f"{workspace.root.resolve()} pins no version of voxrepro. Run: voxrepro init --update")


def get_stage_module(workspace: Workspace, stage: Stage) -> str:
    return f"voxrepro.stages.{stage.name}" if find_pin_path(workspace) else f"stages.{stage.name}"


def list_code_dependencies(workspace: Workspace, stage: Stage) -> list[Path]:
    """Return the paths in the workspace that represent the code of `stage` in dvc.yaml."""
    if pin_path := find_pin_path(workspace):
        return [pin_path]
    if stage.subject is None:  # the check stage, whose code affects no result
        return []
    packages = (workspace.root / "voxrepro" / name for name in (*COMMON_PACKAGES, *stage.packages))
    return [workspace.root / "stages" / f"{stage.name}.py", *packages]


def hash_stage_code(stage: Stage) -> str:
    """Return the hash of the code that `stage` depends on through its settings file."""
    return _hash_source_files(PACKAGE_DIRECTORY / name for name in stage.hashed_packages)


def list_files(path: Path) -> list[Path]:
    """Return `path` itself, or the files below it, without Python's caches."""
    if not path.is_dir():
        return [path]
    files: list[Path] = []
    for directory, subdirectory_names, file_names in path.walk():
        subdirectory_names[:] = set(subdirectory_names) - {"__pycache__"}
        files += filter(Path.is_file, map(directory.joinpath, file_names))
    return sorted(files)


def _list_pins() -> list[str]:
    directories = sorted(
        path.parent for path in PACKAGE_DIRECTORY.glob("*/__init__.py") if path.parent.name != "stages"
    )
    source_hash = _hash_source_files([*directories, STAGES_DIRECTORY])
    # A local version, such as +cu130, names a build of the same release.
    libraries = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "transformers")]
    return [f"voxrepro=={__version__}  # source sha256 {source_hash}", *libraries]


def _hash_source_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        prefix_length = len(path.parent.parts)
        for file in list_files(path):
            if file.suffix in (".py", ".yaml", ".html"):
                digest.update("/".join(file.parts[prefix_length:]).encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:16]
