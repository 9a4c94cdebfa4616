"""Access to DVC's cache, by the hashes that the lock files record."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any


class DVCCache:
    """The content-addressed cache of the DVC repository at `root`, wherever its configuration puts it."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def find_file(self, md5: str) -> Path | None:
        path = Path(self._object_database.oid_to_path(md5))
        return path if path.is_file() else None

    def add_file(self, path: Path, md5: str) -> None:
        """Store a copy of `path`. DVC pushes it only if a cached output has the same content."""
        if not self.find_file(md5):
            self._object_database.add_bytes(md5, path.read_bytes())

    def list_directory(self, md5: str) -> dict[str, str]:
        """Return the hash of each file of a directory output by its relative path, or nothing if it is not cached."""
        listing_path = self.find_file(md5) if md5.endswith(".dir") else None
        entries = json.loads(listing_path.read_bytes()) if listing_path else []
        return {entry["relpath"]: entry["md5"] for entry in entries}

    @cached_property
    def _object_database(self) -> Any:
        from dvc.repo import Repo  # slow to import

        with Repo(str(self._root), uninitialized=True) as repository:
            return repository.cache.local
