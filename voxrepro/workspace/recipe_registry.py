"""The record of the recipes in use: their entries in params.yaml, and their pipelines."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from voxrepro.config.recipe import OVERRIDDEN_SECTIONS
from voxrepro.corpora.naming import create_corpus_name
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.environment import check_workspace_format
from voxrepro.workspace.experiment_check import record_presets
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.merge_driver import install_merge_driver
from voxrepro.workspace.params import CORPUS_ROLES, GENERATED_SUFFIX, NONE, SAMPLE, SAMPLE_SUFFIX, CorpusEntry, Preset
from voxrepro.workspace.pinning import plan_pin
from voxrepro.workspace.pipeline_files import build_pipeline_files, locate_stage
from voxrepro.workspace.yaml_editing import dump_yaml, edit_setting, load_editable_yaml

log = logging.getLogger(__name__)

TEXT_RECIPE_SUFFIX = "_text"  # ends the name of the text recipe that a cascade brings with it


def register_recipe(
    workspace: Workspace,
    name: str,
    preset: Preset,
    corpora: dict[str, CorpusEntry],
    test_sets: dict[str, CorpusEntry],
    text_recipe: str,
) -> Workspace:
    """Return the workspace with the recipe listed and its pipeline generated. `corpora` has one for each role."""
    params = load_editable_yaml(workspace, workspace.params_path)
    params["recipes"].fa.set_block_style()
    entry = params["recipes"].setdefault(name, {})
    entry.update({"preset": preset, **dict.fromkeys(corpora, NONE), "text_recipe": text_recipe})
    entry.pop("test_sets", None)
    # First, so that a corpus that has moved can keep its name.
    _remove_unused_corpora(params, [*corpora.values(), *test_sets.values()])
    entry.update({role: _register_corpus(params, corpus) for role, corpus in corpora.items()})
    if test_sets:
        entry["test_sets"] = {label: _register_corpus(params, corpus) for label, corpus in test_sets.items()}
    if previous_entry := workspace.params.recipes.get(name):
        _remove_unused_text_recipe(params, name, previous_entry.text_recipe)
    edited = _replace_params(workspace, params)
    for corpus in edited.get_recipe(name).all_corpora:
        is_new = corpus.entry != workspace.corpus_entries.get(corpus.name)
        if corpus.entry.is_local and (is_new or edited.read_file(corpus.pin_path) is None):
            edited = plan_pin(edited, corpus)
    return edited.add_pending_files(build_pipeline_files(edited, [edited.get_recipe(name)]))


def remove_recipe(workspace: Workspace, name: str) -> None:
    """Unregister the recipe. Its settings, its model, its results and its lock file stay."""
    check_workspace_format(workspace)
    recipes = workspace.params.recipes
    if name not in recipes:
        raise UserError(f"'{name}' is not in use. These are: {', '.join(recipes)}")
    if cascades := [other for other in recipes if recipes[other].text_recipe == name]:
        raise UserError(
            f"{name} is the text recipe of {cascades[0]}. Remove that first, or give it another with --then."
        )
    params = load_editable_yaml(workspace, workspace.params_path)
    del params["recipes"][name]
    _remove_unused_text_recipe(params, name, recipes[name].text_recipe)
    write_pending_files(_replace_params(workspace, params))


def move_overrides_to_presets(workspace: Workspace) -> Workspace:
    """Return the workspace with the overrides of params.yaml in the files of the recipes that they apply to now.

    Those recipes keep their effective settings, and a recipe or preset that is added next does not inherit them.
    """
    for key, value in workspace.params.get_active_values().items():
        for name, entry in workspace.params.recipes.items():
            path = workspace.get_preset_path(name, entry.preset)
            workspace.read_preset(name, entry.preset)  # for its error messages
            workspace = edit_setting(workspace, path, [OVERRIDDEN_SECTIONS[key], key], value)
        workspace = edit_setting(workspace, workspace.params_path, [key], None)
    return workspace


def write_pending_files(workspace: Workspace) -> list[Path]:
    """Write or delete the pending files, and return those that changed. params.yaml, which lists the rest, is last."""
    saved_workspace = Workspace(workspace.root) if workspace.params_path.exists() else None
    changed_paths = []
    for path in sorted(workspace.pending_files, key=lambda path: path == workspace.params_path):
        content = workspace.pending_files[path]
        is_deleted_link = content is None and path.is_symlink()  # which may be broken
        if not is_deleted_link and content == (saved_workspace.read_file(path) if saved_workspace else None):
            continue
        if content is None:
            path.unlink()
            with suppress(OSError):
                for directory in path.relative_to(workspace.root).parents[:-1]:
                    (workspace.root / directory).rmdir()  # only if it is empty
        else:
            write_file_atomically(path, content)
        changed_paths.append(path)
    record_presets(workspace)
    install_merge_driver(workspace.root)
    return changed_paths


def _replace_params(workspace: Workspace, params: Any) -> Workspace:
    """Return the workspace with these `params`, and without the stages of what they no longer list."""
    _remove_unused_corpora(params)
    edited = workspace.add_pending_files({workspace.params_path: dump_yaml(params)})
    root_path = workspace.root / "dvc.yaml"
    root_pipeline = load_editable_yaml(workspace, root_path)
    files: dict[Path, bytes | None] = {}
    for name in workspace.params.recipes.keys() - edited.params.recipes.keys():
        root_pipeline.get("stages", {}).pop(name, None)
        files |= {locate_stage(workspace, "train", name)[0]: None, root_path: dump_yaml(root_pipeline)}
    for name in workspace.corpus_entries.keys() - edited.corpus_entries.keys():
        files[locate_stage(workspace, "manifest", name)[0]] = None
    return edited.add_pending_files(files)


def _remove_unused_text_recipe(params: Any, name: str, text_recipe: str) -> None:
    is_used = any(entry.get("text_recipe") == text_recipe for entry in params["recipes"].values())
    if text_recipe == name + TEXT_RECIPE_SUFFIX and not is_used:
        params["recipes"].pop(text_recipe, None)


def _register_corpus(params: Any, corpus: CorpusEntry) -> str:
    """List the corpus in `params`, unless it is there already, and return its name."""
    if corpus.source == NONE:
        return NONE
    group = params["corpora"][corpus.group]
    if existing_name := next((name for name in group if CorpusEntry(**group[name]) == corpus), None):
        return str(existing_name)
    stem = create_corpus_name(corpus.format, Path(corpus.source), corpus.input)
    if corpus.is_test_set:
        stem += "_test"
    if corpus.source == SAMPLE:
        stem += SAMPLE_SUFFIX
    elif corpus.is_generated:
        stem += GENERATED_SUFFIX
    name = next(name for name in chain([stem], (f"{stem}_{index}" for index in count(2))) if name not in group)
    group[name] = corpus.model_dump(exclude_defaults=True)
    group.fa.set_block_style()
    return name


def _remove_unused_corpora(params: Any, retained_corpora: Sequence[CorpusEntry] = ()) -> None:
    used_names = {entry.get(role) for entry in params["recipes"].values() for role in CORPUS_ROLES}
    used_names |= {name for entry in params["recipes"].values() for name in entry.get("test_sets", {}).values()}
    for group in params["corpora"].values():
        for name in [
            name for name in group if name not in used_names and CorpusEntry(**group[name]) not in retained_corpora
        ]:
            del group[name]
