"""From a workspace of format 1, with its own copy of the code and two pipelines for all recipes, to a thin one."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

from voxrepro.config.model_files import CONFIG_FILE
from voxrepro.utils.errors import UserError
from voxrepro.workspace.dag import Stage, declare_corpus_stages, declare_recipe_stages
from voxrepro.workspace.environment import FORMAT_1_RECORD, get_stage_module, list_files
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import compute_md5, read_locked_outputs
from voxrepro.workspace.pipeline_files import locate_stage
from voxrepro.workspace.yaml_editing import dump_yaml

_CODE_DIRECTORIES = ("voxrepro", "stages")
_SHARED_PIPELINES = {"pipelines/corpora": b"foreach: ${corpora.", "pipelines/recipes": b"foreach: ${recipes}"}
_REPLACED_IGNORE_PATTERNS = (b"/data/", b"/models/")  # their replacements except a README in each
_MAX_LISTED_FILES = 20


def remove_copied_code(workspace: Workspace) -> Workspace:
    """Return the workspace without the unedited files that `init` copied. Raise UserError if any code is edited."""
    root = workspace.root
    original_files = _read_record(root)
    code_paths = [path for name in _CODE_DIRECTORIES for path in list_files(root / name) if path.is_file()]
    code_paths += [path for name in _SHARED_PIPELINES if (path := root / name / "dvc.yaml").is_file()]
    if edited_paths := [path for path in code_paths if path.read_bytes() != original_files.get(path)]:
        _stop_migration(
            "A workspace now runs the installed code, and these files of its own copy are edited or new. Move the "
            "edits to a clone of voxrepro, or undo them",
            edited_paths,
        )
    _check_for_unfinished_training(root)
    for name in _CODE_DIRECTORIES:
        for cache_directory in list((root / name).rglob("__pycache__")):
            shutil.rmtree(cache_directory)

    unedited_paths = [path for path, content in original_files.items() if workspace.read_file(path) == content]
    # A built-in preset is copied again on demand. It stays if it is in use, or if its other preset is edited.
    preset_paths = set(root.glob("params/*/*.yaml"))
    retained_names = {*workspace.params.recipes, *(path.stem for path in preset_paths.difference(unedited_paths))}
    removed_paths = [
        path
        for path in unedited_paths
        if path.is_relative_to(root / "docs") or (path in preset_paths and path.stem not in retained_names)
    ]
    return workspace.add_pending_files(dict.fromkeys([*code_paths, *removed_paths, root / FORMAT_1_RECORD]))


def migrate_pipelines(workspace: Workspace) -> Workspace:
    """Return the workspace without the shared pipelines, and with their outputs in the new pipelines' lock files.

    So DVC still pushes, pulls and checks out every model. The stages count as changed, as their code has.
    """
    root = workspace.root
    files: dict[Path, bytes | None] = {}
    lock_paths = []
    for name, marker in _SHARED_PIPELINES.items():
        if marker in (workspace.read_file(root / name / "dvc.yaml") or b""):
            files[root / name / "dvc.yaml"] = None
        lock_path = root / name / "dvc.lock"
        if lock_path.is_file() and any("@" in key for key in workspace.read_yaml(lock_path)["stages"]):
            lock_paths.append(lock_path)
            files[lock_path] = None
    ignore_lines = (workspace.read_file(root / ".gitignore") or b"").splitlines(keepends=True)
    files[root / ".gitignore"] = b"".join(
        line for line in ignore_lines if line.strip() not in _REPLACED_IGNORE_PATTERNS
    )
    if lock_paths:
        _check_for_unfinished_training(root)
        files |= dict.fromkeys(_find_placeholders(root))
        locked_outputs = read_locked_outputs(lock_paths)
        files |= _convert_locks(workspace.add_pending_files(files), locked_outputs)
    return workspace.add_pending_files(files)


def _read_record(root: Path) -> dict[Path, bytes]:
    """Return the content of each file as `init` wrote it."""
    try:
        with zipfile.ZipFile(root / FORMAT_1_RECORD) as archive:
            names = [name for name in archive.namelist() if ".." not in Path(name).parts]
            return {root / name: archive.read(name) for name in names}
    except zipfile.BadZipFile:
        raise UserError(f"{root / FORMAT_1_RECORD} is damaged. Restore it from git.") from None


def _check_for_unfinished_training(root: Path) -> None:
    if directories := sorted({path.parent for path in root.glob(".checkpoints/*/*/step-*.pt")}):
        _stop_migration(
            "Only the code that wrote these checkpoints can resume them. Finish each run with dvc repro before the "
            "update, or delete its directory",
            directories,
        )


def _stop_migration(message: str, paths: list[Path]) -> None:
    listing = [str(path) for path in paths[:_MAX_LISTED_FILES]]
    if len(paths) > _MAX_LISTED_FILES:
        listing.append(f"and {len(paths) - _MAX_LISTED_FILES} more")
    raise UserError("\n  ".join([f"Nothing was changed. {message}:", *listing]))


def _find_placeholders(root: Path) -> list[Path]:
    """Return the placeholders of absent components, and of corpora outside the workspace."""
    paths = [
        path for path in root.glob(f"models/*/*/{CONFIG_FILE}") if path.parent.name in ("language_model", "text_model")
    ]
    placeholders = [path for path in paths if path.read_bytes().split() == [b"{", b'"format_version":', b"1", b"}"]]
    placeholders += [path for path in root.glob("data/recipes/*/*history.json") if path.read_bytes() == b"null\n"]
    placeholders += [path for path in root.glob("data/corpora/*/source") if path.is_file()]
    return [*placeholders, *root.glob("data/corpora/none/manifests/train.parquet")]


def _convert_locks(workspace: Workspace, locked_outputs: dict[str, dict[str, Any]]) -> dict[Path, bytes]:
    stages = [stage for name in workspace.params.recipes for stage in declare_recipe_stages(workspace.get_recipe(name))]
    for name in workspace.corpus_entries:
        stages += declare_corpus_stages(workspace, workspace.get_corpus(name))
    locks: dict[Path, dict[str, Any]] = {}
    for stage in stages:
        outputs = _convert_outputs(workspace, stage, locked_outputs)
        if outputs and stage.name != "report":  # whose entry stays in the root's lock file
            pipeline_path, key = locate_stage(workspace, stage.name, stage.subject)
            command = f"python -m {get_stage_module(workspace, stage)} {stage.subject}"
            locks.setdefault(pipeline_path.with_suffix(".lock"), {})[key] = {"cmd": command, "outs": outputs}
    return {path: dump_yaml({"schema": "2.0", "stages": entries}) for path, entries in locks.items()}


def _convert_outputs(workspace: Workspace, stage: Stage, locked_outputs: dict[str, dict[str, Any]]) -> list[object]:
    """Return the lock entries of the stage's outputs. A file that was inside a directory output gets its own."""
    entries: list[object] = []
    for path in [*stage.outputs, *stage.metrics, *stage.curves_outputs]:
        name = path.relative_to(workspace.root)
        if entry := locked_outputs.get(name.as_posix()):
            entries.append(entry)
        elif name.parent.as_posix() in locked_outputs and workspace.read_file(path) is not None:
            entries.append(
                {"path": name.as_posix(), "hash": "md5", "md5": compute_md5(path), "size": path.stat().st_size}
            )
    return entries
