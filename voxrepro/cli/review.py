"""The command that reviews a change to a workspace."""

from typing import Annotated

import typer

from voxrepro.utils.errors import UserError


def run_review(
    base: Annotated[str, typer.Argument(description="The git revision to compare the metrics with.")] = "HEAD",
    uses_github: Annotated[
        bool, typer.Option("--github", description="In GitHub Actions: write the job's summary and a comment.")
    ] = False,
) -> None:
    """Print dvc metrics diff as Markdown, and fail if the tracked metrics are stale. It needs no data."""
    from voxrepro.workspace.layout import Workspace
    from voxrepro.workspace.review import build_review
    from voxrepro.workspace.review.github import publish_review

    review = build_review(Workspace(), base)
    if uses_github:  # not printed, since the runner executes workflow commands that it finds in the log
        publish_review(review.markdown)
    else:
        print(review.markdown)
    if review.is_stale:
        raise UserError("Some metrics are stale. The review names the causes and the remedy.")
