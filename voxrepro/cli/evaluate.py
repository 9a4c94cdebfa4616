"""The `evaluate` command."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from voxrepro.cli.options import ColumnsOption, JSONFlag, LanguageOption, ModelArgument

log = logging.getLogger(__name__)


def run_evaluate(
    model: ModelArgument,
    corpus: Annotated[Path, typer.Argument(description="A table or a corpus directory.")],
    language: LanguageOption = None,
    split: Annotated[
        str | None, typer.Option(description="train, valid or test. By default, test, or every row if there is none.")
    ] = None,
    column_options: ColumnsOption = None,
    output_directory: Annotated[
        Path | None, typer.Option(metavar="DIR", description="By default, evaluations/MODEL/CORPUS.")
    ] = None,
    is_exact: Annotated[
        bool, typer.Option("--exact", description="Compute all of Whisper's padding on a CPU, which is slower.")
    ] = False,
    as_json: JSONFlag = False,
) -> None:
    """Score a model on a corpus, and write the metrics, predictions, alignments and report."""
    from voxrepro.cli.corpus_evaluation import REPORT_FILE, CorpusEvaluation
    from voxrepro.corpora.reading import parse_column_options
    from voxrepro.evaluation.summary import format_summary

    columns = parse_column_options(column_options or [])
    evaluation = CorpusEvaluation(model, corpus, columns, split, language, is_exact)
    output_directory = output_directory or evaluation.default_output_directory
    metrics, headline_metrics = evaluation.write_results(output_directory)
    summary = format_summary(metrics, headline_metrics)
    if split:
        summary = summary.replace("\ntest ", f"\n{split:5}")
    print(json.dumps(metrics) if as_json else f"{model} on {metrics['corpus']}\n{summary}")
    log.info("report: %s", output_directory / REPORT_FILE)
