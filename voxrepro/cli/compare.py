"""The commands that compare revisions: `compare` for scores, and `diff` for data."""

import json
from typing import Annotated, Literal

import typer

from voxrepro.cli.options import JSONFlag

_REVISION_DESCRIPTION = "A git revision, a DVC experiment, or `workspace` for the working tree."


def run_compare(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", description="A recipe, a DVC experiment, a git revision, or REVISION:RECIPE."),
    ],
    split: Annotated[
        Literal["test", "valid"], typer.Option(description="The split to score. Choose settings by valid.")
    ] = "test",
    output_format: Annotated[
        Literal["markdown", "csv", "latex"], typer.Option("--format", description="The format of the table.")
    ] = "markdown",
    grouping: Annotated[
        Literal["speaker", "sentence", "utterance"] | None,
        typer.Option("--by", description="The resampling unit of the bootstrap."),
    ] = None,
    max_listed_count: Annotated[
        int, typer.Option("--list", min=0, description="For two runs, how many fixed and broken predictions to list.")
    ] = 10,
) -> None:
    """Compare runs with the first by a paired bootstrap. Runs that differ only in seed are averaged."""
    from voxrepro.workspace.comparison import compare_runs
    from voxrepro.workspace.layout import Workspace

    print(compare_runs(Workspace(), runs, grouping, split, output_format, max_listed_count))


def run_diff(
    recipe: Annotated[str, typer.Argument(description="The recipe whose corpus is compared.")],
    old: Annotated[str, typer.Argument(description=_REVISION_DESCRIPTION)] = "HEAD",
    new: Annotated[str, typer.Argument(description=_REVISION_DESCRIPTION)] = "workspace",
    as_json: JSONFlag = False,
) -> None:
    """List the utterances that were added, removed, relabeled or moved between splits."""
    from voxrepro.workspace.data_diff import compare_revisions, format_diff
    from voxrepro.workspace.layout import Workspace

    diff = compare_revisions(Workspace(), recipe, old, new)
    print(json.dumps(diff, indent=2, ensure_ascii=False) if as_json else format_diff(diff))
