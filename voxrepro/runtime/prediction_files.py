"""Writing the predictions for a split, with either backend."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voxrepro.config.recipe import TargetType
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.data.text_normalization import normalize_transcripts
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import MAX_TRANSCRIBED_SECONDS, Predictor
from voxrepro.runtime.results import RecognitionResult, RecognizerBackend
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.predictions import write_predictions
from voxrepro.utils.errors import UserError
from voxrepro.utils.terminal import open_progress_bar

log = logging.getLogger(__name__)

type DecodedSplit = list[tuple[Utterance, RecognitionResult]]


def decode_utterances(
    recognizer: RecognizerBackend, utterances: Sequence[Utterance], audio_directory: Path, label: str = "Decoding"
) -> DecodedSplit:
    """Return the best result for each utterance. They are decoded one at a time, with a progress bar named `label`."""
    results: DecodedSplit = []
    with open_progress_bar() as report_progress:
        for utterance in utterances:
            if recognizer.takes_text:
                [[result]] = recognizer.recognize_texts([utterance.text])
            else:
                [[result]] = recognizer.recognize_waveforms([utterance.read_waveform(audio_directory)])
            results.append((utterance, result))
            report_progress(label, len(results), len(utterances))
    return results


def write_decoded_split(
    path: Path, results: DecodedSplit, calibration: Calibration, target: TargetType, facts: CorpusFacts
) -> None:
    """Write a predictions file, with the confidences and the references."""
    task = create_task(target, facts)
    lines = [(utterance.id, result.output, result.serialize_fields(calibration)) for utterance, result in results]
    references = {utterance.id: task.get_reference(utterance) for utterance, _ in results}
    write_predictions(path, facts.id_key, lines, references)


def write_pretrained_predictions(recognizer: RecognizerBackend, data: RecipeData, split: str, path: Path) -> None:
    """Write an off-the-shelf model's predictions. They are those of `predict`, which cuts long recordings."""
    utterances = [utterance for utterance in data.load_utterances(split) if not utterance.problem]
    waveforms = (
        utterance.read_waveform(data.corpus.audio_directory, MAX_TRANSCRIBED_SECONDS) for utterance in utterances
    )
    predictions = Predictor(recognizer, Calibration()).predict_many(waveforms)
    lines = []
    with open_progress_bar() as report_progress:
        report_progress("Decoding", 0, len(utterances))
        for utterance, fields in zip(utterances, predictions, strict=True):
            if "error" in fields:
                raise UserError(f"{utterance.id}: {fields['error']}")
            del fields["file"]
            text = fields.pop("text")
            if data.corpus.facts.scoring == "hub5":  # NIST's rules reject punctuation
                _, text = normalize_transcripts("", text)
            lines.append((utterance.id, text, fields))
            report_progress("Decoding", len(lines), len(utterances))
    write_predictions(path, data.corpus.facts.id_key, lines, {utterance.id: utterance.text for utterance in utterances})
    _log_languages([fields for _, _, fields in lines])


def _log_languages(predictions: Sequence[dict[str, Any]]) -> None:
    segments = [segment for prediction in predictions for segment in prediction.get("segments", [prediction])]
    counts = Counter(segment["language"] for segment in segments if "language" in segment)
    summary = ", ".join(f"{language} ({count})" for language, count in counts.most_common())
    if len(counts) > 1:
        log.warning("Several languages were detected: %s. If the corpus has one, pass --language.", summary)
    elif counts:
        log.info("language: %s", summary)
