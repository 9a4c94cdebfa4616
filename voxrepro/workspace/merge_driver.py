"""A git merge driver that merges YAML mappings key by key.

Two branches that each add a recipe append to the same mappings in params.yaml and in the root dvc.yaml and dvc.lock,
which a merge by lines takes for a conflict.
"""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from voxrepro.workspace.yaml_editing import dump_yaml, parse_editable_yaml

_ABSENT = object()


class _ConflictError(Exception):
    """Both branches changed the same value."""


def install_merge_driver(root: Path) -> None:
    """Define the driver that .gitattributes names. Without a definition, or if it fails, git merges by lines."""
    command = f"{shlex.quote(sys.executable)} -m voxrepro.workspace.merge_driver %A %O %B || git merge-file %A %O %B"
    subprocess.run(["git", "config", "--local", "merge.voxrepro.driver", command], cwd=root, capture_output=True)


def merge_values(current: Any, base: Any, other: Any) -> Any:
    """Return the three-way merge. A mapping in `current` is updated in place, and so keeps its comments."""
    if other in (base, current):
        return current
    if not (isinstance(current, dict) and isinstance(other, dict)):
        if current == base:
            return other
        raise _ConflictError
    base = base if isinstance(base, dict) else {}
    for key in dict.fromkeys([*current, *other]):
        value = merge_values(*(mapping.get(key, _ABSENT) for mapping in (current, base, other)))
        if value is _ABSENT:
            current.pop(key, None)
        else:
            current[key] = value
    if hasattr(current, "fa"):  # an empty mapping is in flow style
        current.fa.set_block_style()
    return current


def main(paths: list[Path]) -> None:
    """Write the merge of the current, base and other versions to the first path, or exit with 1 on a conflict."""
    line_merge = subprocess.run(["git", "merge-file", "--stdout", *paths], capture_output=True)
    if line_merge.returncode == 0:  # which keeps both branches' edits to comments
        paths[0].write_bytes(line_merge.stdout)
        return
    try:
        paths[0].write_bytes(dump_yaml(merge_values(*(parse_editable_yaml(path.read_bytes()) for path in paths))))
    except _ConflictError:
        sys.exit(1)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
