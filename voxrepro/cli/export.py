"""The `export` command."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxrepro.cli.options import ColumnsOption, LanguageOption
from voxrepro.config.model_files import CONFIG_FILE, DECODE_FILE, WEIGHTS_FILE
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import is_exported_file, resolve_model_directory
from voxrepro.utils.output_directory import publish_outputs, validate_output_directory

log = logging.getLogger(__name__)


def run_export(
    model: Annotated[str, typer.Argument(description="A model: a directory or a Hugging Face repository.")],
    output_path: Annotated[
        Path, typer.Argument(metavar="FILE.onnx|DIR", description="Where to save the exported model.")
    ],
    format_name: Annotated[
        Literal["onnx", "transformers"], typer.Option("--format", description="One ONNX file, or a transformers model.")
    ] = "onnx",
    is_fp32: Annotated[bool, typer.Option("--fp32", description="Do not quantize to int8.")] = False,
    corpus: Annotated[
        Path | None, typer.Option(description="Check the file on this corpus. By default, on the recipe's valid split.")
    ] = None,
    column_options: ColumnsOption = None,
    language: LanguageOption = None,
) -> None:
    """Save a model as one ONNX file that runs without torch, or an asr_ model as a plain transformers model."""
    if is_exported_file(model):
        raise UserError(f"{model} is an exported file already. Pass a model directory, such as models/slurp_direct.")
    if format_name == "transformers":
        if corpus or column_options or language:
            raise UserError("--corpus, --column and --language are for an ONNX file. Omit them, or omit --format.")
        _export_transformers_model(model, output_path)
        return
    if output_path.suffix.lower() != ".onnx":
        raise UserError(f"{output_path} does not end in .onnx. Name an ONNX file, or pass --format transformers.")
    if column_options and not corpus:
        raise UserError("--column names a column of --corpus. Pass --corpus PATH, or omit --column.")
    import onnxruntime  # noqa: F401  # without it, the command fails now, and not after the trace

    from voxrepro.cli.onnx_export import export_onnx_file

    export_onnx_file(model, output_path, is_fp32, corpus, column_options or [], language)


def _export_transformers_model(model: str, output_directory: Path) -> None:
    from voxrepro.data.versioned_json import read_versioned_json
    from voxrepro.inference.loading import InferenceConfig
    from voxrepro.nn.model_io import load_model
    from voxrepro.nn.pretrained_models import is_pretrained_model
    from voxrepro.nn.transformers_export import export_model

    model_directory = resolve_model_directory(model)
    if is_pretrained_model(model_directory):
        raise UserError(f"{model} is in the format of transformers already. Pass a model that voxrepro has trained.")
    validate_output_directory(output_directory, [CONFIG_FILE, WEIGHTS_FILE])
    with tempfile.TemporaryDirectory() as staging_directory:
        export_model(load_model(model_directory), Path(staging_directory))
        publish_outputs(Path(staging_directory), output_directory)
    print(f"Saved {model} to {output_directory}, in the format of transformers.")
    decode_path = model_directory / DECODE_FILE
    if decode_path.exists() and (lm_weight := read_versioned_json(decode_path, InferenceConfig).search.lm_weight):
        log.warning(
            "The model is decoded with a language model (lm_weight=%g), which transformers cannot run, so its "
            "transcripts there will have more errors. An export to FILE.onnx includes the language model.",
            lm_weight,
        )
