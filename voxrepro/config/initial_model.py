"""The `start` setting: the trained model from which a recipe's weights are initialized."""

import hashlib
from pathlib import Path
from typing import Self

from voxrepro.config.base import Config
from voxrepro.config.model_files import WEIGHTS_FILE
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import pin_revision, resolve_model_directory


class InitialModel(Config):
    """A model reference, pinned by the checksum of its weights so that DVC tracks them as a setting."""

    model: str  # a directory, or a repository on the Hugging Face Hub with its @commit
    sha256: str

    @classmethod
    def pin_model(cls, model: str, base_directory: Path) -> Self:
        model = pin_revision(model, base_directory)
        weights_path = resolve_model_directory(model, base_directory) / WEIGHTS_FILE
        if not weights_path.is_file():
            raise UserError(
                f"{weights_path} is missing. Pass a complete model directory, as dvc repro writes it to models/."
            )
        with weights_path.open("rb") as file:
            return cls(model=model, sha256=hashlib.file_digest(file, "sha256").hexdigest())

    def resolve_directory(self, base_directory: Path, recipe_name: str) -> Path:
        """Return the model's local directory, after verifying the checksum of its weights."""
        if self.pin_model(self.model, base_directory).sha256 != self.sha256:
            raise UserError(
                f"{self.model} has changed since {recipe_name} was set to start from it: its weights do not match "
                f"start.sha256. Restore the old model, or pin the new one: voxrepro add {recipe_name} --from "
                f"{self.model}"
            )
        return resolve_model_directory(self.model, base_directory)
