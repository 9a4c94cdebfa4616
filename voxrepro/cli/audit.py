"""The `audit` command."""

import json
from typing import Annotated

import typer

from voxrepro.cli.options import JSONFlag


def run_audit(
    recipe_name: Annotated[str, typer.Argument(metavar="RECIPE", description="The recipe whose labels are audited.")],
    max_listed_count: Annotated[
        int, typer.Option("--list", min=0, description="How many suspects to print. --json has every utterance.")
    ] = 20,
    as_json: JSONFlag = False,
) -> None:
    """List the labels that are most likely wrong, in every split."""
    from voxrepro.workspace.audit_listing import format_audit, load_findings, locate_rows, serialize_finding
    from voxrepro.workspace.layout import Workspace

    recipe = Workspace().get_recipe(recipe_name)
    findings = load_findings(recipe)
    locations = locate_rows(recipe)
    if as_json:
        print(json.dumps([serialize_finding(finding, locations) for finding in findings], indent=2, ensure_ascii=False))
    else:
        print(format_audit(recipe, findings, locations, max_listed_count))
