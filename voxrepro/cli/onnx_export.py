"""What `export` runs for an ONNX file: finding validation utterances, then tracing, checking and writing the model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from voxrepro.cli.corpus_evaluation import get_data_config, prepare_scored_splits
from voxrepro.corpora.reading import parse_column_options, select_format
from voxrepro.data.audio import MAX_SECONDS
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.data.selection import select_utterances
from voxrepro.export.onnx_file import TracedModel, validate_output_path
from voxrepro.export.validation import ValidationSet, build_validated_file
from voxrepro.inference.loading import load_recognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.speechbrain import is_speechbrain_directory
from voxrepro.scoring.factory import create_task
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import resolve_model_directory
from voxrepro.workspace.layout import Workspace

log = logging.getLogger(__name__)


def export_onnx_file(
    model: str, path: Path, is_fp32: bool, corpus_path: Path | None, column_options: Sequence[str], language: str | None
) -> None:
    """The arguments are those of `voxrepro export`. A failure leaves `path` unchanged."""
    validate_output_path(path)
    model_directory = resolve_model_directory(model)
    if is_speechbrain_directory(model_directory):
        raise UserError(
            f"{model} is a SpeechBrain model, whose tokenizer an exported file cannot store. Use it as it is, or train "
            "a recipe and export that."
        )
    recognizer, calibration = load_recognizer(model_directory, "cpu", language, is_fp32=True)
    validation_set: ValidationSet | None
    if corpus_path:
        validation_set = _read_validation_corpus(recognizer, corpus_path, column_options)
    else:
        validation_set = _find_recipe_validation_set(recognizer, model_directory)
    log.info("Tracing %s", model)
    content, precision, comparison = build_validated_file(
        TracedModel(recognizer, calibration), validation_set, is_fp32, path
    )
    write_file_atomically(path, content)
    print(f"Saved {model} to {path}: {len(content) / 1e6:.1f} MB, {precision}.")
    if comparison:
        print(f"On validation data, {comparison.format_summary()}.")
    elif not is_fp32:
        log.warning("No validation utterances were found, so the effect of int8 is unchecked. Pass --corpus PATH.")


def _read_validation_corpus(recognizer: Recognizer, path: Path, column_options: Sequence[str]) -> ValidationSet:
    """Return the corpus's valid split, or else the utterances that `voxrepro evaluate` scores."""
    columns = parse_column_options(list(column_options))
    splits, corpus_format = prepare_scored_splits(recognizer, path, select_format([path]), columns, None, True)
    if not splits.get("valid"):
        log.warning("%s has no valid split, so its test utterances serve as validation data.", path)
    facts = corpus_format.facts
    config = get_data_config(recognizer)
    utterances = select_utterances(splits.get("valid") or splits["test"], config, facts, str(path))
    utterances = [utterance for utterance in utterances if not utterance.problem and utterance.seconds <= MAX_SECONDS]
    if not utterances:
        raise UserError(
            f"{path} has no usable utterance of at most {MAX_SECONDS:g} s. See why with: voxrepro check {path}"
        )
    return ValidationSet(utterances, get_audio_directory(path), create_task(config.target, facts, None, utterances))


def _find_recipe_validation_set(recognizer: Recognizer, model_directory: Path) -> ValidationSet | None:
    """Return the valid split of the recipe, if `model_directory` is in a workspace that has its data."""
    model_directory = model_directory.resolve()
    try:
        recipe = Workspace(model_directory.parent.parent).get_recipe(model_directory.name)
        utterances = recipe.data.load_utterances("valid")
        task = create_task(get_data_config(recognizer).target, recipe.corpus.facts, None, utterances)
        if not recognizer.takes_text:
            utterances[0].read_waveform(recipe.corpus.audio_directory)  # the manifests may be here without the audio
    except UserError:
        return None
    return ValidationSet(utterances, recipe.corpus.audio_directory, task)
