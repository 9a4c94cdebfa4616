"""Protection of the user's files from DVC, which deletes a stage's outputs before it runs the stage.

No output may contain an input, or a file that no stage wrote. `add` and `init` check this before they declare an
output, and the first stages check it: `check`, `settings`, `sample` and `fetch`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from voxrepro.config.model_files import WEIGHTS_FILE
from voxrepro.utils.cache import get_cache_directory
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import ForeignFileFinder
from voxrepro.workspace.pipeline_files import PIPELINE_PATTERNS

_STAGE_COMMAND = re.compile(r"-m (?:voxrepro\.)?stages\.(\w+) ([\w-]+)")
_MAX_LISTED_CONFLICTS = 10


class Output(NamedTuple):
    """An output of one of our stages, as a dvc.yaml declares it."""

    path: str  # relative to the workspace
    stage: str  # its module in stages/
    subject: str  # the name of its recipe or corpus
    is_cached: bool
    is_link: bool = False  # a symlink to the user's files, or the pin of them


class _Input(NamedTuple):
    description: str
    path: Path
    remedy: str
    subjects: frozenset[str] = frozenset()  # the recipes that must not write it; if empty, no stage may


def check_outputs(workspace: Workspace) -> None:
    """Raise UserError if running any stage could delete an input or a file of the user's."""
    if workspace.main_root != workspace.root:  # a --temp or --queue run deletes files only in its own copy
        return
    outputs = _list_replaced_outputs(workspace)
    _raise_conflicts(_find_input_conflicts(workspace, outputs) or _find_file_conflicts(workspace, outputs))


def check_pending_outputs(workspace: Workspace) -> None:
    """Raise UserError for the conflicts that writing the pending files would add.

    Existing conflicts are left to the `check` stage, so that they can be corrected one recipe at a time.
    """
    outputs = _list_replaced_outputs(workspace)
    input_conflicts = set(_find_input_conflicts(workspace, outputs))
    if workspace.params_path.exists():
        current_workspace = Workspace(workspace.root)
        current_outputs = _list_replaced_outputs(current_workspace)
        input_conflicts -= set(_find_input_conflicts(current_workspace, current_outputs))
        outputs = [output for output in outputs if output not in current_outputs]
    _raise_conflicts(sorted(input_conflicts) or _find_file_conflicts(workspace, outputs))


def list_outputs(workspace: Workspace) -> list[Output]:
    """Return the outputs of our stages as DVC reads them, which is what it deletes even if the files are outdated."""
    paths = [path for pattern in PIPELINE_PATTERNS for path in workspace.find_files(pattern)]
    pipelines = [workspace.read_yaml(path) or {} for path in paths]
    stages = [stage for pipeline in pipelines for stage in (pipeline.get("stages") or {}).values()]
    outputs = []
    for stage in stages:
        if command := _STAGE_COMMAND.search(str(stage.get("cmd"))):
            for entry in [*stage.get("outs", []), *stage.get("metrics", []), *stage.get("plots", [])]:
                options_by_path: dict[str, dict[str, Any]] = entry if isinstance(entry, dict) else {entry: {}}
                [(path, options)] = options_by_path.items()
                is_cached = options.get("cache", True)
                is_link = options.get("persist", False) and not is_cached
                outputs.append(Output(path, command[1], command[2], is_cached, is_link))
    return outputs


def _list_replaced_outputs(workspace: Workspace) -> list[Output]:
    return [output for output in list_outputs(workspace) if not output.is_link]


def _find_input_conflicts(workspace: Workspace, outputs: list[Output]) -> list[str]:
    resolved_outputs = {output: (workspace.root / output.path).resolve() for output in outputs}
    conflicts = []
    for description, path, remedy, subjects in _list_inputs(workspace):
        resolved_path = (workspace.root / path.expanduser()).resolve()
        conflicts += [
            f"{description} overlaps {output.path}, an output of the {output.stage} stage. {remedy}"
            for output, resolved_output in resolved_outputs.items()
            if resolved_path.is_relative_to(resolved_output) and (not subjects or output.subject in subjects)
        ]
    return conflicts


def _find_file_conflicts(workspace: Workspace, outputs: list[Output]) -> list[str]:
    finder = ForeignFileFinder(workspace.root)
    conflicts = []
    for output in outputs:
        if names := finder.find_foreign_files(workspace.root / output.path, output.is_cached):
            remainder = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
            conflicts.append(
                f"{Path(output.path, names[0])}{remainder} is in an output of the {output.stage} stage of "
                f"{output.subject}, which did not write it. Move it elsewhere, or delete it."
            )
    return conflicts


def _list_inputs(workspace: Workspace) -> Iterator[_Input]:
    cache_directory = get_cache_directory()
    yield _Input(f"VOXREPRO_CACHE={cache_directory}", cache_directory.absolute(), "Set it to another directory.")
    for corpus in workspace.params.corpora.external.values():
        for source in corpus.sources if corpus.is_local else []:
            remedy = "Move it elsewhere, and give the new path to voxrepro add."
            yield _Input(f"The corpus {source}", workspace.resolve_source(source).absolute(), remedy)
    recipes = workspace.params.recipes
    for name, entry in recipes.items():
        with suppress(UserError):  # invalid settings are reported by that recipe's stages, and block no other
            if start := workspace.read_preset(name, entry.preset).start:
                # Another recipe's model is a valid input, since its checksum is pinned. A cascade and its text
                # recipe run together, and so count as one.
                cascades = [other for other in recipes if recipes[other].text_recipe == name]
                subjects = frozenset([name, entry.text_recipe, *cascades])
                remedy = f"Copy it elsewhere, and run: voxrepro add {name} --from COPY"
                yield _Input(f"{name}'s start.model {start.model}", Path(start.model, WEIGHTS_FILE), remedy, subjects)


def _raise_conflicts(conflicts: list[str]) -> None:
    if conflicts:
        summary = "DVC deletes a stage's outputs before it runs the stage, which would destroy these files:"
        raise UserError("\n  ".join([summary, *conflicts[:_MAX_LISTED_CONFLICTS]]))
