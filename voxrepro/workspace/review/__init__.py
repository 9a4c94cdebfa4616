"""`voxrepro review`: the table of `dvc metrics diff`, and the metrics files that are stale."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dvc.exceptions import DvcException
from dvc.repo import Repo

from voxrepro.evaluation.table_formats import Code, escape_markdown, format_markdown
from voxrepro.utils.errors import UserError
from voxrepro.workspace.git import run_git
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.review.staleness import Change, StalenessChecker
from voxrepro.workspace.revision_files import WORKING_TREE

_MAX_LISTED_CHANGES = 5  # for each metrics file
_DECIMALS = 5  # as in DVC's table
_REMEDY = "Run `dvc repro RECIPE`, then commit the metrics and all `dvc.lock` files."


class Review(NamedTuple):
    """The result of a review."""

    markdown: str
    is_stale: bool


def build_review(workspace: Workspace, base: str) -> Review:
    """Return the review of the working tree, whose metrics are compared with those of the revision `base`."""
    commit = run_git(workspace.root, "rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
    if not commit:
        raise UserError(f"'{base}' is not a commit in this repository. Give a branch or a commit, and fetch it first.")
    try:
        with Repo(str(workspace.root)) as repository:
            changes_by_path = StalenessChecker(workspace, repository).find_changes()
            result = repository.metrics.diff(commit, WORKING_TREE)
    except DvcException as error:
        raise UserError(f"DVC cannot read the pipelines. Correct this, then run again: {error}") from None

    stale_changes = {path: changes for path, changes in changes_by_path.items() if changes}
    notes = []
    for path in [path for path, changes in changes_by_path.items() if changes is None]:
        if run_git(workspace.root, "diff", "--name-only", commit, "--", path):
            stale_changes[path] = [Change("", path, "has changed, and no dvc.lock records it")]
        else:
            notes.append(f"{escape_markdown(Code(path))} is not checked, since no `dvc.lock` records its run.")
    for revision, errors in result.get("errors", {}).items():
        for path, cause in errors.items() if isinstance(errors, dict) else [("dvc.yaml", errors)]:
            if not isinstance(cause, FileNotFoundError):  # as for a recipe that has never run
                side = "head" if revision == WORKING_TREE else "base"
                notes.append(f"DVC cannot read {escape_markdown(Code(path))} in the {side}.")
    blocks = ["### Metrics"]
    if stale_changes:
        blocks += [f"**Some metrics are stale.** {_REMEDY}", _format_changes(stale_changes)]
    elif [] in changes_by_path.values():
        blocks.append("The recorded metrics match the code, the settings and the data.")
    blocks += [*notes, _format_diff(result.get("diff", {}), commit[:12])]
    return Review("\n\n".join(blocks), bool(stale_changes))


def _format_changes(changes_by_path: Mapping[str, Sequence[Change]]) -> str:
    table = [["Stale metrics", "File", "Cause", "Stage"]]
    for path, changes in changes_by_path.items():
        first_changes = [*{change.subject: change for change in reversed(changes)}.values()]
        first_changes.sort(key=changes.index)
        for change in first_changes[:_MAX_LISTED_CHANGES]:
            table.append([Code(path), Code(change.subject), change.cause, Code(change.stage)])
        if (remaining_count := len(first_changes) - _MAX_LISTED_CHANGES) > 0:
            table.append([Code(path), f"and {remaining_count} more", "", ""])
    return format_markdown(table)


def _format_diff(diff: Mapping[str, Mapping[str, Mapping[str, Any]]], base_name: str) -> str:
    rows = [
        [Code(path), Code(key), *(_format_value(values.get(column)) for column in ("old", "new", "diff"))]
        for path, entries in diff.items()
        for key, values in sorted(entries.items())
    ]
    if not rows:
        return f"No metric differs from the base, {base_name}."
    return format_markdown([["Path", "Metric", f"Base ({base_name})", "Head", "Change"], *rows])


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return str(round(value, _DECIMALS)) if isinstance(value, int | float) else Code(value)
