"""`voxrepro pin` and `voxrepro locate`."""

import logging
from pathlib import Path

from voxrepro.utils.errors import UserError
from voxrepro.workspace.environment import check_workspace_format
from voxrepro.workspace.layout import Corpus, Workspace
from voxrepro.workspace.params import TABLE_FORMAT
from voxrepro.workspace.pinning import has_pinned_files, plan_local_paths, plan_pin
from voxrepro.workspace.pipeline_files import build_pipeline_files
from voxrepro.workspace.recipe_registry import write_pending_files

log = logging.getLogger(__name__)


def pin_corpora(workspace: Workspace, name: str) -> list[Corpus]:
    """Pin the corpus `name`, or the local corpora of the recipe `name`, as they are now. Return those that changed."""
    check_workspace_format(workspace)
    corpora = _find_local_corpora(workspace, name)
    for corpus in corpora:
        workspace = plan_pin(workspace, corpus, is_complete=True)
    recipes = [
        workspace.get_recipe(recipe_name)
        for recipe_name, entry in workspace.params.recipes.items()
        if any(corpus.name in entry.corpus_names for corpus in corpora)
    ]
    changed_paths = write_pending_files(workspace.add_pending_files(build_pipeline_files(workspace, recipes)))
    return [corpus for corpus in corpora if corpus.pin_path in changed_paths]


def locate_corpus(workspace: Workspace, name: str, paths: list[str]) -> Corpus:
    """Record this machine's paths of the corpus `name`, or of the recipe `name`'s corpus. No tracked file changes."""
    check_workspace_format(workspace)
    entry = workspace.params.recipes.get(name)
    corpus = _find_local_corpora(workspace, name)[0]
    if entry and entry.corpus != corpus.name:
        raise UserError(
            f"The corpus of {name} is not a local one. For its others, run: voxrepro locate {corpus.name} PATH"
        )
    for path in paths:
        if not (workspace.root / Path(path).expanduser()).exists():
            raise UserError(f"{path} does not exist. Give the corpus's directory, its table, or the table's directory.")
    if corpus.entry.format == TABLE_FORMAT and (workspace.root / Path(paths[0]).expanduser()).is_dir():
        paths = [str(Path(paths[0], Path(corpus.entry.source).name)), *paths[1:]]
    workspace = plan_local_paths(workspace, corpus, paths)
    corpus = workspace.get_corpus(corpus.name)
    if not corpus.source_path.exists():
        log.info(
            f"{corpus.source_path} does not exist, so the pinned labels are used. To edit them, copy the table there, "
            f"and run this command again. After dvc pull, {corpus.label_copy_directory} may have it."
        )
    elif not has_pinned_files(workspace, corpus):
        log.warning(f"This copy's files differ from the pinned ones. To use them, run: voxrepro pin {name}")
    write_pending_files(workspace)
    return corpus


def _find_local_corpora(workspace: Workspace, name: str) -> list[Corpus]:
    """Return the local corpora of the recipe `name`, its speech corpus first, or else the corpus `name`."""
    recipes = workspace.params.recipes
    if entry := recipes.get(name):
        text_entry = recipes.get(entry.text_recipe)
        names = [*entry.corpus_names, *(text_entry.corpus_names if text_entry else [])]
    elif name in workspace.corpus_entries:
        names = [name]
    else:
        raise UserError(f"'{name}' is no recipe or corpus in use. Use one of: {', '.join(recipes)}")
    if not (corpora := [corpus for corpus in map(workspace.get_corpus, names) if corpus.entry.is_local]):
        raise UserError(f"{name} has no local corpus: it is generated or downloaded. Use voxrepro add --corpus PATH.")
    return corpora
