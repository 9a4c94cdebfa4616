"""The `voxrepro` command. Each subcommand imports its own dependencies, to keep the startup time low."""

from typing import Annotated

import typer

from voxrepro.cli import audit, check, compare, evaluate, export, listen, predict, review, score, workspace
from voxrepro.utils.garbage_collection import skip_collection_at_exit
from voxrepro.utils.packages import report_missing_package
from voxrepro.utils.terminal import handle_user_errors
from voxrepro.version import __version__

app = typer.Typer(
    description="Reproducible speech recipes as DVC pipelines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
score_app = typer.Typer(description="Score any system's output by the official rules.", no_args_is_help=True)
app.add_typer(score_app, name="score")

app.command("init")(workspace.run_init)
app.command("add")(workspace.run_add)
app.command("remove")(workspace.run_remove)
app.command("pin")(workspace.run_pin)
app.command("locate")(workspace.run_locate)
app.command("restore")(workspace.run_restore)
app.command("check")(check.run_check)
app.command("predict")(predict.run_predict)
app.command("listen")(listen.run_listen)
app.command("evaluate")(evaluate.run_evaluate)
app.command("export")(export.run_export)
app.command("compare")(compare.run_compare)
app.command("diff")(compare.run_diff)
app.command("audit")(audit.run_audit)
app.command("review")(review.run_review)
score_app.command("slu")(score.score_slu)
score_app.command("wer")(score.score_wer)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"voxrepro {__version__}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, description="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    skip_collection_at_exit()
    with handle_user_errors(), report_missing_package():
        app()
