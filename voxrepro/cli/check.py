"""The `check` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from voxrepro.cli.options import ColumnsOption, JSONFlag
from voxrepro.utils.terminal import open_progress_bar


def run_check(
    paths: Annotated[list[Path], typer.Argument(description="Tables or corpus directories, checked as one corpus.")],
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", description="Override the detected format, as for noise or rooms."),
    ] = None,
    column_options: ColumnsOption = None,
    as_json: JSONFlag = False,
) -> None:
    """Validate a corpus, and print its statistics and problems. The exit status is 1 if it is unusable."""
    from voxrepro.corpora.check import check_corpus, format_check_report
    from voxrepro.corpora.reading import parse_column_options

    with open_progress_bar() as report_progress:
        report = check_corpus(paths, format_name, report_progress, parse_column_options(column_options or []))
    print(json.dumps(report) if as_json else format_check_report(report))
    raise typer.Exit(0 if report["usable"] else 1)
