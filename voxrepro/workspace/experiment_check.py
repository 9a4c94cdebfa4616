"""Refusing an experiment that changes a setting which no stage reads.

DVC applies `-S` by editing a file, and tells no stage of it. So a preset counts as changed by the experiment if it
differs both from the experiment's baseline commit and from its state at the last run or `voxrepro add`.
"""

import json
import os
import subprocess
from pathlib import Path

from voxrepro.config.base import read_yaml
from voxrepro.config.recipe import OVERRIDDEN_SECTIONS
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import STATE_DIRECTORY, Workspace
from voxrepro.workspace.params import flatten_settings

_SNAPSHOT_PATH = STATE_DIRECTORY / "presets.json"


def record_presets(workspace: Workspace) -> None:
    write_file_atomically(workspace.root / _SNAPSHOT_PATH, json.dumps(_read_presets(workspace)))


def check_experiment(workspace: Workspace) -> None:
    """Raise UserError for a change that has no effect. Otherwise, record the presets."""
    if not (baseline := os.environ.get("DVC_EXP_BASELINE_REV")):
        record_presets(workspace)
        return
    snapshot_path = workspace.main_root / _SNAPSHOT_PATH
    snapshot = json.loads(snapshot_path.read_bytes()) if snapshot_path.exists() else {}
    changed_keys = {
        Path(name): _find_changed_keys(workspace, name, [snapshot.get(name), _read_revision(workspace, baseline, name)])
        for name, text in _read_presets(workspace).items()
        if text != snapshot.get(name)
    }
    shadowed_keys = {f"{OVERRIDDEN_SECTIONS[key]}.{key}": key for key in workspace.params.get_active_values()}
    for path, keys in changed_keys.items():
        entry = workspace.params.recipes.get(path.stem)
        active_path = Path("params", entry.preset, path.name) if entry else None
        if path == active_path:
            for key in sorted(keys & shadowed_keys.keys()):
                raise UserError(
                    f"This experiment changes {key} in {path}, which has no effect while params.yaml sets "
                    f"{shadowed_keys[key]}. Add: -S {shadowed_keys[key]}=null"
                )
        elif unread_keys := keys - changed_keys.get(active_path or path.parent, set()):
            reason = f"{path.stem} uses {active_path}" if entry else f"the recipe {path.stem} is not in use"
            raise UserError(
                f"This experiment changes {', '.join(sorted(unread_keys))} in {path}, which has no effect: {reason}. "
                "Undo that edit, or commit it, and change the file that is in use."
            )
    record_presets(workspace)


def _read_presets(workspace: Workspace) -> dict[str, str]:
    paths = sorted(workspace.root.glob("params/*/*.yaml"))
    return {path.relative_to(workspace.root).as_posix(): path.read_bytes().decode("latin-1") for path in paths}


def _read_revision(workspace: Workspace, revision: str, name: str) -> str | None:
    result = subprocess.run(["git", "show", f"{revision}:./{name}"], cwd=workspace.root, capture_output=True)
    return None if result.returncode else result.stdout.decode("latin-1")


def _find_changed_keys(workspace: Workspace, name: str, earlier_texts: list[str | None]) -> set[str]:
    """Return the dotted keys whose value differs from that in every earlier version."""
    path = workspace.root / name
    contents = [text.encode("latin-1") for text in earlier_texts if text is not None]
    if not contents or path.read_bytes() in contents:
        return set()
    current = flatten_settings(read_yaml(path))
    versions = [flatten_settings(read_yaml(path, content)) for content in contents]
    keys = current.keys() | versions[0].keys()
    return {key for key in keys if all(version.get(key) != current.get(key) for version in versions)}
