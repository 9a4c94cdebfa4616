"""Decoding a split with an off-the-shelf model, as the baseline of a recipe that fine-tunes it."""

from pathlib import Path

from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.inference.pretrained import GREEDY_CONFIG, PretrainedRecognizer
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.fine_tuning import PretrainedCheckpoint
from voxrepro.runtime.prediction_files import write_pretrained_predictions
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.utils.atomic import write_file_atomically


def write_baseline_predictions(
    checkpoint: PretrainedCheckpoint, tokenizer: Tokenizer, data: RecipeData, split: str, path: Path
) -> None:
    """Write the untuned model's predictions in the language of `tokenizer`, or an empty file if it has no head."""
    if not checkpoint.can_transcribe:
        write_file_atomically(path, "")
        return
    tune_process()
    recognizer = PretrainedRecognizer(checkpoint.load_untuned_model(tokenizer.language), GREEDY_CONFIG)
    write_pretrained_predictions(recognizer, data, split, path)
