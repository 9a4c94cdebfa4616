"""Training checkpoints. Loading one never executes code from the file."""

import logging
import pickle
import shutil
import zipfile
from pathlib import Path
from typing import Any

import torch

from voxrepro.utils.atomic import replace_file_atomically
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_MAX_CHECKPOINT_COUNT = 2


class CheckpointStore:
    """The directory that holds a run's two latest checkpoints. The older one is the fallback for a corrupt file."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def save_checkpoint(self, step: int, state: dict[str, Any]) -> None:
        new_path = self._directory / f"step-{step:09d}.pt"
        with replace_file_atomically(new_path) as temporary_path, temporary_path.open("wb") as file:
            try:
                torch.save({"format_version": FORMAT_VERSION, **state}, file)
            except RuntimeError as error:  # torch's cleanup raises this over the OSError of a full disk
                raise error.__context__ or error from None
        paths = [path for path in self._list_paths() if path <= new_path]
        for old_path in paths[_MAX_CHECKPOINT_COUNT:]:
            old_path.unlink()

    def load_latest_checkpoint(self) -> dict[str, Any] | None:
        """Return the latest checkpoint that is not corrupt, or None. Raise UserError if its format version differs."""
        for path in self._list_paths():
            state = _read_checkpoint(path)
            if state is None:
                log.warning("Skipping the corrupt checkpoint %s.", path)
                continue
            version = state.get("format_version")
            if version != FORMAT_VERSION:
                raise UserError(
                    f"{path} has checkpoint format_version {version}, but this voxrepro reads only {FORMAT_VERSION}. "
                    f"Resume with the voxrepro that wrote it, or delete {self._directory} to restart training."
                )
            return state
        return None

    def copy_latest_checkpoint(self, destination: "CheckpointStore") -> None:
        source_path = self._list_paths()[0]
        with replace_file_atomically(destination._directory / source_path.name) as temporary_path:
            shutil.copyfile(source_path, temporary_path)

    @property
    def is_empty(self) -> bool:
        return not self._list_paths()

    def _list_paths(self) -> list[Path]:
        """Return the checkpoint files, latest first."""
        return sorted(self._directory.glob("step-*.pt"), reverse=True)


def _read_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the content of the file, or None if it is corrupt."""
    try:
        with zipfile.ZipFile(path) as archive:
            # torch.load does not verify the checksums, and reads nothing from an entry marked as a directory.
            if archive.testzip() is not None or any(entry.external_attr for entry in archive.infolist()):
                return None
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, OSError, ValueError, EOFError):
        return None
    return state if isinstance(state, dict) else None
