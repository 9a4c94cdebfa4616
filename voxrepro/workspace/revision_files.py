"""Read access to a workspace's files, DVC's outputs included, at a git revision or in the working tree."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from voxrepro.config.base import read_yaml
from voxrepro.utils.errors import UserError

WORKING_TREE = "workspace"  # DVC's name for it


class Revision:
    """A git revision, a DVC experiment, or the working tree. Paths are relative to the workspace's root."""

    def __init__(self, root: Path, name: str) -> None:
        self.root = root
        self.name = name
        self.commit: str | None = None  # None for the working tree
        self.read_yaml = cache(self._read_yaml)
        if name == WORKING_TREE:
            return
        from dvc import api  # slow to import
        from dvc.exceptions import DvcException

        try:
            self._file_system = api.DVCFileSystem(str(root.resolve()), rev=name)
            self.commit = self._file_system.repo.get_rev()
        except DvcException as error:
            raise UserError(
                f"'{name}' matches no recipe in use, git revision or finished DVC experiment ({error}). List the "
                "experiments with dvc exp list, and the queued or failed ones, which have no results, with dvc queue "
                "status."
            ) from None
        self._download_directory = tempfile.TemporaryDirectory(prefix="voxrepro-")  # deleted with this object

    def fetch_file(self, path: str) -> Path | None:
        """Return a local file with the content of `path`, or None if it is not in git, DVC's cache or its remote."""
        if not self.commit:
            return self.root / path if (self.root / path).is_file() else None
        from dvc.exceptions import DvcException

        local_path = Path(self._download_directory.name, path)
        if not local_path.exists():
            try:
                content = self._file_system.read_bytes(path)
            except (DvcException, OSError, KeyError):
                return None
            local_path.parent.mkdir(parents=True, exist_ok=True)
            local_path.write_bytes(content)
        return local_path

    def require_file(self, path: str, recipe_name: str) -> Path:
        if local_path := self.fetch_file(path):
            return local_path
        if not self.commit:
            raise UserError(f"{path} is missing. Run: dvc repro {recipe_name}")
        raise UserError(
            f"{path} cannot be read at revision {self.name}. The run's dvc.lock files must be committed, and its "
            "outputs must be in DVC's cache or remote. Whoever ran it sends them with: "
            f"dvc push {recipe_name} --with-deps"
        )

    def get_recipe_entry(self, recipe_name: str) -> dict[str, Any]:
        """Return the recipe's entry in params.yaml, unvalidated, since another version may have written it."""
        recipes = self.read_yaml("params.yaml").get("recipes", {})
        if recipe_name not in recipes:
            raise UserError(f"{self.name} has no recipe '{recipe_name}'. Its recipes: {', '.join(recipes) or 'none'}")
        return dict(recipes[recipe_name])

    def _read_yaml(self, path: str) -> dict[str, Any]:
        """Return the mapping in `path`, which is empty if the file is missing."""
        local_path = self.fetch_file(path)
        return (local_path and read_yaml(local_path)) or {}


def get_manifest_path(corpus_name: str, split: str) -> str:
    return f"data/corpora/{corpus_name}/manifests/{split}.parquet"
