"""The commands that create and change a workspace."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxrepro.cli.options import ColumnsOption, LanguageOption
from voxrepro.utils.errors import UserError

_SOURCE_METAVAR = "sample|download|PATH"
_OPTIONAL_SOURCE_METAVAR = "sample|download|none|PATH"


def run_init(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", description="The workspace directory, which may already exist.")
    ] = Path(),
    update: Annotated[
        bool, typer.Option("--update", description="Pin the installed version, and regenerate the pipelines.")
    ] = False,
) -> None:
    """Create a git and DVC workspace that runs the installed voxrepro."""
    from voxrepro.workspace.init import create_workspace, update_workspace

    if not update:
        create_workspace(directory)
        print(f"Made a workspace. Next: cd {shlex.quote(str(directory))} && dvc repro slurp_direct")
        print("Or for your own recordings: voxrepro add NAME --like slurp_direct --corpus TABLE")
        return
    changed_count = len(update_workspace(directory))
    print(f"Updated {changed_count} file(s). Review them with git status." if changed_count else "No file was updated.")


def run_add(
    name: Annotated[str, typer.Argument(description="An existing recipe, or with --like, the name of a new one.")],
    base_recipe: Annotated[
        str | None, typer.Option("--like", metavar="RECIPE", description="The recipe whose settings are copied.")
    ] = None,
    corpora: Annotated[
        list[str] | None,
        typer.Option(
            "--corpus", metavar=_SOURCE_METAVAR, description="PATH is a directory, a table or sentences. Repeatable."
        ),
    ] = None,
    columns: ColumnsOption = None,
    test_sets: Annotated[
        list[str] | None,
        typer.Option(
            "--test", metavar="LABEL=PATH|none", description="A further test set, scored as *_LABEL. Repeatable."
        ),
    ] = None,
    preset: Annotated[
        Literal["quick", "full"] | None,
        typer.Option(description="By default, full only for a large corpus on a machine with a GPU."),
    ] = None,
    noise: Annotated[
        str | None, typer.Option(metavar=_OPTIONAL_SOURCE_METAVAR, description="Noise recordings for augmentation.")
    ] = None,
    rooms: Annotated[
        str | None,
        typer.Option(metavar=_OPTIONAL_SOURCE_METAVAR, description="Room impulse responses for augmentation."),
    ] = None,
    initial_model: Annotated[
        str | None, typer.Option("--from", metavar="MODEL|none", description="A trained model to fine-tune.")
    ] = None,
    test_noise: Annotated[
        str | None, typer.Option(metavar="PATH|none", description="Also score the test set with this noise added.")
    ] = None,
    text_recipe: Annotated[
        str | None,
        typer.Option("--then", metavar="RECIPE", description="For a cascade, a text recipe in the pipeline."),
    ] = None,
    language: LanguageOption = None,
) -> None:
    """Add a recipe to the pipeline, or change its corpus or preset. Run it with `dvc repro NAME`."""
    from voxrepro.corpora.reading import parse_column_options
    from voxrepro.workspace.add import RecipeRequest, add_recipe
    from voxrepro.workspace.directory_links import MAX_FILE_COUNT, MAX_GIGABYTES, list_unwatched_sources
    from voxrepro.workspace.layout import Workspace
    from voxrepro.workspace.params import NONE

    request = RecipeRequest(
        name,
        like=base_recipe,
        corpus=corpora[0] if corpora else None,
        more_corpora=tuple((corpora or [])[1:]),
        columns=parse_column_options(columns or []),
        test_sets=_parse_test_options(test_sets or []),
        preset=preset,
        noise=noise,
        rooms=rooms,
        start=initial_model,
        test_noise=test_noise,
        then=text_recipe,
        language=language,
    )
    recipe = add_recipe(Workspace(), request)
    print(f"preset  {recipe.entry.preset} ({recipe.path})")
    sources = dict.fromkeys(["corpus", "noise", "rooms"], NONE)
    for role, recipe_corpus in recipe.corpora.items():
        sources["test in" if role == "test_noise" else role] = ", ".join(recipe_corpus.entry.sources)
    for label, source in sources.items():
        print(f"{label:<7} {source}")
    if synthesis := recipe.corpus.entry.synthesis:
        voices = ", ".join(["eSpeak", *synthesis.piper_voices])
        print(f"speech  synthesized from {', '.join(synthesis.sentences)} by {voices}")
    for label, test_corpus in recipe.test_corpora.items():
        print(f"test    {label}={test_corpus.entry.source}")
    if recipe.text_recipe:
        print(f"then    {recipe.text_recipe.name}")
    if "language" in recipe.settings.tokenizer and recipe.settings.model.get("decoder"):
        print(f"language {recipe.settings.tokenizer['language'] or 'will be detected from the training audio'}")
    if recipe.settings.start:
        print(f"start   {recipe.settings.start.model}")
    for corpus in recipe.all_corpora:
        for path in list_unwatched_sources(recipe.workspace, corpus) if corpus.entry.is_local else []:
            print(
                f"DVC cannot watch the recordings of {path}: their directory has over {MAX_FILE_COUNT:,} files or "
                f"{MAX_GIGABYTES} GB, or contains a workspace or a symlinked directory. After you change a file there, "
                f"run: voxrepro pin {name}"
            )
    print(f"Run: dvc repro {name}")


def run_remove(name: Annotated[str, typer.Argument(description="A recipe in the pipeline.")]) -> None:
    """Remove a recipe from the pipeline. Its settings, model and results are kept."""
    from voxrepro.workspace.layout import Workspace
    from voxrepro.workspace.recipe_registry import remove_recipe

    remove_recipe(Workspace(), name)
    print(f"To put it back: voxrepro add {name}")


def run_pin(name: Annotated[str, typer.Argument(description="A recipe or a corpus in the pipeline.")]) -> None:
    """Record the labels and recordings of a recipe's corpora as they are now on this machine."""
    from voxrepro.workspace.corpus_commands import pin_corpora
    from voxrepro.workspace.layout import Workspace

    changed_corpora = pin_corpora(Workspace(), name)
    for corpus in changed_corpora:
        print(f"Updated {corpus.pin_path}")
    print("Run dvc repro, then commit." if changed_corpora else "The labels and recordings are the pinned ones.")


def run_locate(
    name: Annotated[str, typer.Argument(description="A recipe or a corpus in the pipeline.")],
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", description="One for each --corpus that it has.")],
) -> None:
    """Give the path of this machine's copy of a corpus. It is kept in an untracked file."""
    from voxrepro.workspace.corpus_commands import locate_corpus
    from voxrepro.workspace.layout import LOCAL_PATHS_FILE, Workspace

    corpus = locate_corpus(Workspace(), name, paths)
    print(f"{corpus.name} is read from {', '.join(paths)}, as recorded in {LOCAL_PATHS_FILE}.")


def run_restore(name: Annotated[str, typer.Argument(description="A recipe in the pipeline.")]) -> None:
    """Put a recipe's last complete model back in models/, after a failed or unfinished training."""
    from voxrepro.workspace.dag import declare_recipe_stages
    from voxrepro.workspace.layout import Workspace
    from voxrepro.workspace.model_recovery import restore_model
    from voxrepro.workspace.stage_runner import record_restored_outputs

    recipe = Workspace().get_recipe(name)
    restore_model(recipe)
    for stage in declare_recipe_stages(recipe):
        record_restored_outputs(recipe.workspace, stage)
    print(f"Restored {recipe.model_directory}.")


def _parse_test_options(options: list[str]) -> dict[str, str]:
    paths_by_label: dict[str, str] = {}
    for option in options:
        label, _, path = option.partition("=")
        if not path or label in paths_by_label:
            raise UserError(f"--test {option}: write LABEL=PATH, with a different LABEL for each test set.")
        paths_by_label[label] = path
    return paths_by_label
