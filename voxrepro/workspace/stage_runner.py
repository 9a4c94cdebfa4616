"""Running a stage, so that its outputs come from the code, settings and data that DVC records beside them.

DVC reads a stage's dependencies once it has ended. So a stage writes to a staging directory, and its outputs are moved
into place only if its dependencies are as they were at its start, and no newer run of it has begun.
"""

import hashlib
import inspect
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.utils.garbage_collection import skip_collection_at_exit
from voxrepro.utils.import_time import IMPORT_TIME_NS
from voxrepro.utils.terminal import handle_user_errors
from voxrepro.workspace.dag import Stage, declare_corpus_stages, declare_recipe_stages
from voxrepro.workspace.environment import (
    COMMON_PACKAGES,
    PACKAGE_DIRECTORY,
    check_environment,
    find_pin_path,
    get_stage_module,
    list_code_dependencies,
    list_files,
)
from voxrepro.workspace.layout import STATE_DIRECTORY, Corpus, Recipe, Workspace
from voxrepro.workspace.model_recovery import report_recovery_command
from voxrepro.workspace.output_guard import check_outputs
from voxrepro.workspace.output_records import read_stamps, record_outputs
from voxrepro.workspace.pipeline_files import CORPUS_STAGE_NAMES, check_pipeline_files, locate_stage
from voxrepro.workspace.stage_settings import resolve_settings

_STAGING_VARIABLE = "VOXREPRO_STAGING_DIRECTORY"  # set for the processes that a distributed stage starts
_STATE_FILE = "run.json"  # in the staging directory; a newer run of the stage deletes it
_MAX_HASHED_BYTES = 2**31  # a larger input is a feature cache, which the other inputs determine
_GUARDING_STAGES = ("settings", "sample", "fetch")  # one of them runs first after any edit of settings or labels
_UNTRACKED_PACKAGES = ("utils", "workspace", "version.py")  # they affect no result


@dataclass(frozen=True)
class StageRun:
    """One execution of a stage."""

    workspace: Workspace
    stage: Stage
    staging_directory: Path
    key: str  # a hash of all that the stage depends on but its settings file, a hyphen, and a hash of that file

    @property
    def module_arguments(self) -> list[str]:
        """The arguments of `python -m` that start this stage."""
        return [get_stage_module(self.workspace, self.stage), str(self.stage.subject)]

    @property
    def resume_directory(self) -> Path:
        """The directory for unfinished work, which only a run with the same dependencies finds again."""
        return self.workspace.main_root / ".checkpoints" / str(self.stage.subject) / f"{self.stage.name}-{self.key}"

    @property
    def log_directory(self) -> Path:
        """The directory for the log and TensorBoard's events, which outlives a failed or temporary run."""
        return self.workspace.main_root / "results" / str(self.stage.subject) / "logs" / f"{self.stage.name}-{self.key}"

    @property
    def finished_run_prefix(self) -> Path:
        """A path that all runs of the stage share whose dependencies differ only in `epochs`."""
        assert self.stage.settings_path
        settings = json.loads(self.stage.settings_path.read_bytes(), object_hook=lambda item: item | {"epochs": None})
        name = _hash_json([self.key.partition("-")[0], settings])
        return self.resume_directory.with_name(f"finished-{self.stage.name}") / name

    def get_staged_path(self, path: Path) -> Path:
        """Return where to write `path`, which is an output of the stage, or contains one, or is inside one."""
        return self.staging_directory / path.relative_to(self.workspace.root)

    def write_link(self, path: Path, target: Path) -> None:
        """Make the output `path` a symlink, so that DVC runs the stage again when `target` changes or disappears."""
        staged_path = self.get_staged_path(path)
        staged_path.parent.mkdir(parents=True, exist_ok=True)
        staged_path.symlink_to(target.absolute())

    def check_ownership(self) -> None:
        """Raise UserError if a newer run has started or has restored the outputs, as after DVC alone was killed."""
        state_path = self.staging_directory / _STATE_FILE
        if not state_path.exists() or json.loads(state_path.read_bytes()) != _describe_run(self.stage, self.key):
            raise UserError(f"A newer run of the {self.stage.name} stage has replaced this one, which wrote nothing.")


def run_stage[Subject: (Recipe, Corpus)](main: Callable[[Subject, StageRun], None]) -> None:
    """Call `main` with the recipe or corpus that the command line names, and publish what it writes."""
    skip_collection_at_exit()
    with handle_user_errors(), ExitStack() as exit_stack:
        if len(sys.argv) != 2:
            raise UserError("A stage takes one argument: the name of its recipe or corpus.")
        name = Path(inspect.getfile(main)).stem
        stage_modules = set(sys.modules)
        workspace, subject, stage = _load_stage(name, sys.argv[1])
        if staging_directory := os.environ.get(_STAGING_VARIABLE):
            key = json.loads(Path(staging_directory, _STATE_FILE).read_bytes())["key"]
            main(subject, StageRun(workspace, stage, Path(staging_directory), key))
            return
        exit_stack.enter_context(report_recovery_command(workspace, stage))
        dependencies = _hash_dependencies(workspace, subject, stage)
        if name in _GUARDING_STAGES:
            check_outputs(workspace)
        runner_modules = set(sys.modules) - stage_modules
        _check_code_age(workspace, stage)
        _check_imports(workspace, stage, runner_modules)
        run = _start_run(workspace, stage, dependencies)
        try:
            with record_outputs(workspace.root, stage.curves_outputs):
                os.environ[_STAGING_VARIABLE] = str(run.staging_directory)
                main(subject, run)
            _check_imports(workspace, stage, runner_modules)
            _check_dependencies(stage, dependencies)
            _publish_outputs(run)
        finally:
            del os.environ[_STAGING_VARIABLE]
            shutil.rmtree(run.staging_directory, ignore_errors=True)


def record_restored_outputs(workspace: Workspace, stage: Stage) -> None:
    """Keep a run of `stage` that is in progress from taking restored outputs for those of a newer run."""
    for state_path in _get_staging_parent(workspace, stage).glob(f"*/{_STATE_FILE}"):
        write_file_atomically(state_path, json.dumps(_describe_run(stage, json.loads(state_path.read_bytes())["key"])))


def _load_stage(name: str, subject_name: str) -> tuple[Workspace, Any, Stage]:
    workspace = Workspace()
    check_environment(workspace)
    subject: Recipe | Corpus
    if name in CORPUS_STAGE_NAMES:
        subject = workspace.get_corpus(subject_name)
        stages = declare_corpus_stages(workspace, subject)
    else:
        subject = workspace.get_recipe(subject_name)
        stages = declare_recipe_stages(subject)
    if not (matching_stages := [stage for stage in stages if stage.name == name]):
        raise UserError(f"{subject_name} has no {name} stage. Run: voxrepro init --update")
    if name != "settings":  # which checks all of the recipe's, once it has validated the settings
        check_pipeline_files(workspace, matching_stages)
    return workspace, subject, matching_stages[0]


def _hash_dependencies(workspace: Workspace, subject: Recipe | Corpus, stage: Stage) -> dict[str, str]:
    """Return a hash of each file that `stage` depends on, and of the settings that it reads from no such file."""
    hashes: dict[str, str] = {}
    for path in [*stage.inputs, *list_code_dependencies(workspace, stage)]:
        if not path.exists():
            raise UserError(f"{path}, an input of the {stage.name} stage, is missing. Run: dvc repro")
        hashes |= {file.as_posix(): _hash_file(file) for file in list_files(path)}
    if isinstance(subject, Corpus):
        hashes[workspace.params_path.name] = subject.entry.model_dump_json()
    elif not stage.settings_path:
        hashes[subject.path.as_posix()] = repr([subject.settings, subject.entry, subject.seed, subject.corpora])
    elif (
        not resolve_settings(subject, stage.settings_keys).items()
        <= json.loads(stage.settings_path.read_bytes()).items()
    ):
        pipeline_path, key = locate_stage(workspace, "settings", subject.name)
        raise UserError(
            f"A setting of the {stage.name} stage changed after the settings stage had read it. Undo the change to "
            f"keep its work, or apply it: dvc repro --force {pipeline_path}:{key} && dvc repro {subject.name}\n"
            "To edit during a run, use dvc exp run --temp."
        )
    return hashes


def _hash_file(path: Path) -> str:
    if (size := path.stat().st_size) > _MAX_HASHED_BYTES:
        return str(size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _check_dependencies(stage: Stage, initial_hashes: dict[str, str]) -> None:
    hashes = _hash_dependencies(*_load_stage(stage.name, str(stage.subject)))
    if changed_paths := sorted(path for path, _ in hashes.items() ^ initial_hashes.items()):
        raise UserError(
            f"{changed_paths[0]} changed while the {stage.name} stage ran. Run again: it restarts, or keeps its "
            "work if you first undo the change. To edit during a run, use dvc exp run --temp."
        )


def _check_code_age(workspace: Workspace, stage: Stage) -> None:
    """Raise UserError for a file of the clone that was edited during the imports, before its first hash."""
    for path in [] if find_pin_path(workspace) else list_code_dependencies(workspace, stage):
        for file in list_files(path):
            if IMPORT_TIME_NS < file.stat().st_mtime_ns <= time.time_ns():
                raise UserError(f"{file} changed while the {stage.name} stage started. Run again.")


def _check_imports(workspace: Workspace, stage: Stage, ignored_modules: set[str]) -> None:
    """Raise UserError if the stage has imported a file of the clone whose edits DVC would not notice."""
    if find_pin_path(workspace):
        return
    root = PACKAGE_DIRECTORY.parent
    packages = [*COMMON_PACKAGES, *stage.packages, *stage.hashed_packages]
    allowed_paths = [PACKAGE_DIRECTORY / name for name in (*packages, *_UNTRACKED_PACKAGES)]
    parent_packages = {parent / "__init__.py" for path in allowed_paths for parent in path.parents}
    allowed_paths += [root / "stages" / f"{stage.name}.py", root / "stages/__init__.py", *parent_packages]
    for name, module in list(sys.modules.items()):
        # Installed libraries are imported under names that do not lead to their files from the root.
        module_path = root.joinpath(*name.split("."))
        file = getattr(module, "__dict__", {}).get("__file__", "")
        is_in_clone = file in (f"{module_path}.py", str(module_path / "__init__.py"))
        if is_in_clone and name not in ignored_modules and not any(map(Path(file).is_relative_to, allowed_paths)):
            directories = ", ".join(f"voxrepro/{package}" for package in packages)
            raise UserError(
                f"The {stage.name} stage imports {Path(file).relative_to(root)}, but does not depend on it, so an edit "
                f"there would rerun nothing. Move it into one of: {directories}"
            )


def _start_run(workspace: Workspace, stage: Stage, dependencies: dict[str, str]) -> StageRun:
    """Create a staging directory, and delete that of any earlier run, which then cannot publish."""
    settings_name = stage.settings_path.as_posix() if stage.settings_path else ""
    input_hashes = sorted(value for name, value in dependencies.items() if name != settings_name)
    key = f"{_hash_json(input_hashes)}-{_hash_json(dependencies.get(settings_name))}"
    parent_directory = _get_staging_parent(workspace, stage)
    with FileLock(parent_directory.with_suffix(".lock")):
        shutil.rmtree(parent_directory, ignore_errors=True)
        parent_directory.mkdir(parents=True, exist_ok=True)
        staging_directory = parent_directory / Path(tempfile.mkdtemp(dir=parent_directory)).name
        (staging_directory / _STATE_FILE).write_text(json.dumps(_describe_run(stage, key)))
        for path in stage.curves_outputs:  # which DVCLive appends to
            _delete_path(path)
    return StageRun(workspace, stage, staging_directory, key)


def _publish_outputs(run: StageRun) -> None:
    paths = [*run.stage.outputs, *run.stage.metrics]
    with FileLock(_get_staging_parent(run.workspace, run.stage).with_suffix(".lock")):
        run.check_ownership()
        with record_outputs(run.workspace.root, paths):
            for path in paths:
                # The first move is a copy if the output is on another file system, and the second is always atomic.
                partial_path = path.with_name(f".{path.name}.partial")
                _delete_path(partial_path)
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(run.get_staged_path(path), partial_path)
                if path.is_dir() or partial_path.is_dir():
                    _delete_path(path)
                partial_path.replace(path)


def _describe_run(stage: Stage, key: str) -> dict[str, object]:
    return {"key": key, "outputs": list(map(read_stamps, stage.outputs))}


def _get_staging_parent(workspace: Workspace, stage: Stage) -> Path:
    return workspace.root / STATE_DIRECTORY / "staging" / f"{stage.subject}-{stage.name}"


def _delete_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
