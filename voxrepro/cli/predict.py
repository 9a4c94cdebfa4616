"""The `predict` command."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, cast

import typer

import voxrepro
from voxrepro import UserError
from voxrepro.cli.options import LanguageOption, ModelArgument
from voxrepro.cli.transcript_files import OutputFormat, format_transcript, plan_output_paths, write_new_file

if TYPE_CHECKING:
    from voxrepro.runtime.predictor import Predictor

log = logging.getLogger(__name__)

_STDIN_ARGUMENT = "-"
_SENTENCE_BATCH_SIZE = 256


def run_predict(
    model: ModelArgument,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            description="Audio files or directories, or a text model's files of sentences. - is standard input.",
        ),
    ] = None,
    texts: Annotated[
        list[str] | None, typer.Option("--text", description="An input sentence for a text model. Repeatable.")
    ] = None,
    nbest: Annotated[int, typer.Option(description="The maximum number of hypotheses for each input.")] = 1,
    language: LanguageOption = None,
    output_format: Annotated[
        OutputFormat, typer.Option("--format", description="JSON lines, or a transcriber's text or subtitles.")
    ] = OutputFormat.JSON,
    output_directory: Annotated[
        Path | None, typer.Option(description="Write a txt, srt or vtt file for each recording here.")
    ] = None,
) -> None:
    """Print a prediction for each input as a JSON line, or as subtitles. The exit status is 1 if any is invalid."""
    if bool(files) == bool(texts):
        raise UserError('Pass either files or, for a text model, --text "…", but not both.')
    if files and _STDIN_ARGUMENT in files and (files.count(_STDIN_ARGUMENT) > 1 or output_directory):
        raise UserError("Standard input can be read once, and has no name for --output-directory. Pass files instead.")
    configure_output_encoding()
    if output_format != OutputFormat.JSON:
        if not files or nbest != 1:
            raise UserError(f"--format {output_format} has one transcript of each recording. Omit --text and --nbest.")
        raise typer.Exit(_write_transcripts(model, language, files, output_format, output_directory))
    if output_directory:
        raise UserError("--output-directory needs --format txt, srt or vtt. To save JSON lines, redirect the output.")
    predictor = voxrepro.load(model, language=language)
    predictions: Iterable[dict[str, Any]]
    if texts:
        predictions = predictor.predict_texts(texts, nbest)
    elif predictor.takes_text:
        predictions = (each for file in files or [] for each in _predict_sentences(predictor, file, nbest))
    else:
        predictions = predictor.predict_many(map(_resolve_audio_argument, files or []), nbest=nbest)
    raise typer.Exit(print_json_lines(predictions))


def configure_output_encoding() -> None:
    """Make standard output UTF-8, as the formats are, unless it is a terminal, which displays only its own encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def get_piped_stdin(remedy: str) -> io.BufferedReader:
    """Return standard input for reading audio. If it cannot have any, the error ends with `remedy`."""
    if not sys.stdin or sys.stdin.isatty():
        raise UserError(f"Standard input is a terminal, or is closed. {remedy}")
    return cast(io.BufferedReader, sys.stdin.buffer)


def _resolve_audio_argument(file: str) -> str | IO[bytes]:
    return get_piped_stdin("Pipe an audio file to it, or pass the file's path.") if file == _STDIN_ARGUMENT else file


def _predict_sentences(predictor: "Predictor", file: str, nbest: int) -> Iterator[dict[str, Any]]:
    """Yield a prediction for each line of `file` that is not blank. Standard input is answered line by line."""
    from voxrepro.data.audio import AUDIO_SUFFIXES
    from voxrepro.runtime.sources import is_directory

    is_stdin = file == _STDIN_ARGUMENT
    name = "<stdin>" if is_stdin else file
    if file.lower().endswith(AUDIO_SUFFIXES) or is_directory(file):
        raise UserError(f'This model takes text, not audio. Replace {file} with a file of sentences, or --text "…".')
    try:
        lines = _read_stdin_lines() if is_stdin else _read_file_lines(Path(file))
    except UserError as error:
        yield {"file": name, "error": str(error)}
        return
    numbered_lines = ((line_number, line) for line_number, line in enumerate(lines, start=1) if line.strip())
    for batch in batched(numbered_lines, 1 if is_stdin else _SENTENCE_BATCH_SIZE):
        line_numbers, sentences = zip(*batch, strict=True)
        for line_number, prediction in zip(line_numbers, predictor.predict_texts(sentences, nbest), strict=True):
            yield prediction | {"file": name, "line": line_number}


def _read_file_lines(path: Path) -> list[str]:
    from voxrepro.data.text_files import read_text

    text = read_text(path)
    _reject_null_characters(text, str(path))
    if not text.strip():
        raise UserError(f"{path} is empty. Write a sentence on each line.")
    return text.split("\n")


def _reject_null_characters(text: str, name: str) -> None:
    """UTF-16 without a byte order mark can be valid UTF-8, with a null character after each letter."""
    if "\0" in text:
        raise UserError(f"{name} is not UTF-8 text: it has null characters, as UTF-16 does. Convert it to UTF-8.")


def _read_stdin_lines() -> Iterator[str]:
    if not sys.stdin:
        raise UserError("Standard input is closed. Pipe sentences to it, or pass the path of a file.")
    cast(io.TextIOWrapper, sys.stdin).reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    try:
        for line in sys.stdin:
            _reject_null_characters(line, "Standard input")
            yield line.removesuffix("\n")
    except UnicodeDecodeError:
        raise UserError("Standard input is not UTF-8 text, which this model takes. Convert it to UTF-8.") from None


def print_json_lines(predictions: Iterable[dict[str, Any]]) -> int:
    """Return the exit status."""
    has_errors = False
    for prediction in predictions:
        print(json.dumps(prediction, ensure_ascii=False), flush=True)
        has_errors |= "error" in prediction
    return int(has_errors)


def _write_transcripts(
    model: str, language: str | None, files: Sequence[str], output_format: OutputFormat, directory: Path | None
) -> int:
    """Write a file in `directory` for each recording, or print the transcript of one. Return the exit status."""
    from voxrepro.runtime.sources import expand_directories

    audio_paths = list(dict.fromkeys(map(Path, expand_directories(files))))
    if len(audio_paths) > 1 and not directory:
        raise UserError(
            f"--format {output_format} makes a file for each of the {len(audio_paths)} recordings. Pass "
            "--output-directory."
        )
    output_paths = plan_output_paths(audio_paths, directory, output_format) if directory else [None]
    predictor = voxrepro.load(model, language=language)
    if not predictor.is_transcriber:
        raise UserError(f"--format {output_format} is for transcripts, and {model} predicts semantics. Omit --format.")
    sources = [_resolve_audio_argument(files[0])] if files[0] == _STDIN_ARGUMENT else audio_paths
    predictions = predictor.predict_many(sources, with_cues=output_format != OutputFormat.TXT)
    has_errors = False
    for prediction, output_path in zip(predictions, output_paths, strict=True):
        if "error" in prediction:
            log.error("%s", prediction["error"])
            has_errors = True
        elif output_path:
            write_new_file(output_path, format_transcript(prediction, output_format))
            print(output_path, flush=True)
        else:
            print(format_transcript(prediction, output_format), end="", flush=True)
    return int(has_errors)
