"""Restoring a recipe's last complete model, which DVC deletes from the workspace before it trains again."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxrepro.utils.atomic import replace_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.dag import Stage
from voxrepro.workspace.dvc_cache import DVCCache
from voxrepro.workspace.layout import Recipe, Workspace
from voxrepro.workspace.pipeline_files import read_lock_entry

log = logging.getLogger(__name__)

_MODEL_STAGES = ("train", "fingerprints", "language_model", "decode")


def restore_model(recipe: Recipe) -> None:
    """Copy the model from DVC's cache to its directory. It needs no commit, only the lock file."""
    workspace = recipe.workspace
    if not (hashes := _list_model_hashes(workspace, recipe.name)):
        raise UserError(f"{recipe.name} has never finished a model. Run: dvc repro {recipe.name}")
    cache = DVCCache(workspace.root)
    cache_paths = {}
    for path, md5 in hashes.items():
        if not (cache_path := cache.find_file(md5)):
            raise UserError(f"{path} is not in DVC's cache. Run `dvc fetch --with-deps {recipe.name}`, then try again.")
        cache_paths[path] = cache_path
    for path, cache_path in cache_paths.items():
        with replace_file_atomically(workspace.root / path) as temporary_path:
            shutil.copyfile(cache_path, temporary_path)


@contextmanager
def report_recovery_command(workspace: Workspace, stage: Stage) -> Iterator[None]:
    """Name the command that restores the model, if the block fails or is interrupted in a stage that writes one."""
    try:
        yield
    except BaseException:
        name = str(stage.subject)
        if (
            stage.name in _MODEL_STAGES
            and workspace.main_root == workspace.root
            and _list_model_hashes(workspace, name)
        ):
            log.warning(f"To put the last complete model back in models/{name}, run: voxrepro restore {name}")
        raise


def _list_model_hashes(workspace: Workspace, name: str) -> dict[Path, str]:
    """Return the hash of each file of the model that the decode stage last finished with.

    Its dependencies take precedence over the outputs of `train`, which are newer if only the decode stage failed.
    """
    entries = {stage_name: read_lock_entry(workspace, stage_name, name) for stage_name in _MODEL_STAGES}
    if not entries["decode"]:
        return {}
    files = [file for entry in entries.values() for file in entry.get("outs", [])] + entries["decode"].get("deps", [])
    return {Path(file["path"]): file["md5"] for file in files if file["path"].startswith(f"models/{name}/")}
