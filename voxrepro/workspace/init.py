"""Creating a thin workspace, and updating a workspace or a clone to the installed voxrepro."""

import logging
import shutil
import subprocess
from pathlib import Path

from voxrepro.config.model_files import WEIGHTS_FILE
from voxrepro.utils.errors import UserError
from voxrepro.workspace.add import RecipeRequest, plan_recipe
from voxrepro.workspace.environment import FORMAT_1_RECORD, build_pin_file, find_pin_path, is_running_clone
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.migration import migrate_pipelines, remove_copied_code
from voxrepro.workspace.output_guard import check_pending_outputs
from voxrepro.workspace.pinning import plan_missing_pins
from voxrepro.workspace.pipeline_files import build_pipeline_files
from voxrepro.workspace.recipe_registry import write_pending_files
from voxrepro.workspace.template import EMPTY_PARAMS, EMPTY_PIPELINE, build_support_files
from voxrepro.workspace.workflow_files import build_workflow_files

log = logging.getLogger(__name__)

_FIRST_RECIPE = "slurp_direct"
_FALLBACK_IDENTITY = ("-c", "user.name=voxrepro", "-c", "user.email=voxrepro@example.invalid")


def create_workspace(root: Path) -> None:
    """Write and commit a thin workspace. It replaces no file, and commits none of the user's."""
    if not shutil.which("git"):
        raise UserError("git is not on the PATH, and DVC's experiments need it. Install it.")
    workspace = Workspace(root, {root / "params.yaml": EMPTY_PARAMS, root / "dvc.yaml": EMPTY_PIPELINE})
    if find_pin_path(workspace) or (root / FORMAT_1_RECORD).exists():
        raise UserError(f"{root} is a workspace already. To pin this version, run: voxrepro init --update {root}")
    workspace = plan_recipe(workspace.add_pending_files(build_pin_file(workspace)), RecipeRequest(_FIRST_RECIPE))
    conflicts = {path for path in workspace.pending_files if path.exists()}
    workspace = workspace.add_pending_files(build_support_files(root) | build_workflow_files(root))
    directories = {parent for path in workspace.pending_files for parent in path.parents if parent.is_relative_to(root)}
    if conflicts := conflicts | {path for path in directories if path.exists() and not path.is_dir()}:
        listing = ", ".join(sorted(map(str, conflicts))[:5])
        raise UserError(f"init overwrites nothing, and {listing} would be. Give a new directory.")
    check_pending_outputs(workspace)
    root.mkdir(parents=True, exist_ok=True)
    _run_git(root, "init", "--quiet")
    write_pending_files(workspace)
    _commit_files(root, [str(path.relative_to(root)) for path in workspace.pending_files])


def update_workspace(root: Path) -> list[Path]:
    """Pin the installed versions, generate the pipelines again, and return the changed files. Nothing is committed."""
    workspace = Workspace(root)
    if (root / FORMAT_1_RECORD).exists():
        workspace = remove_copied_code(workspace)
    elif (root / "stages/train.py").exists() and not (find_pin_path(workspace) or is_running_clone(workspace)):
        raise UserError(
            f"{root.resolve()} has its own code. Update it with that code: python -m voxrepro init --update"
        )
    if not is_running_clone(workspace):
        workspace = workspace.add_pending_files(build_pin_file(workspace) | build_workflow_files(root))
    workspace = plan_missing_pins(workspace)
    recipes = list(map(workspace.get_recipe, workspace.params.recipes))
    workspace = workspace.add_pending_files(build_support_files(root) | build_pipeline_files(workspace, recipes))
    changed_paths = write_pending_files(migrate_pipelines(workspace))
    for recipe in recipes:  # `dvc commit` needs every output of `train`, and an older model has no audit signals
        if recipe.data.config.input == "audio" and (recipe.model_directory / WEIGHTS_FILE).exists():
            recipe.audit_signals_directory.mkdir(parents=True, exist_ok=True)
    return changed_paths


def _commit_files(root: Path, names: list[str]) -> None:
    _run_git(root, "add", "--force", "--", *names)
    has_identity = subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=root, capture_output=True).returncode == 0
    options = () if has_identity else _FALLBACK_IDENTITY
    _run_git(root, *options, "commit", "--quiet", "-m", "Start a voxrepro workspace", "--", *names)
    if not has_identity:
        log.warning('git has no identity. Run: git config --global user.name "…", and the same for user.email.')


def _run_git(root: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"git failed in {root}. Correct this, then commit the files there: {result.stderr.strip()}")
