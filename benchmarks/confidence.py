"""Evaluate a model's confidence scores: python -m benchmarks.confidence RECIPE NOISE_FILE OTHER_SPEECH

The inputs are the recipe's test set, clean and mixed with NOISE_FILE, and out-of-domain audio that contains no
command. OTHER_SPEECH is a directory of recordings.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import voxrepro
from benchmarks.matching import matches_reference
from voxrepro.data.audio import SAMPLE_RATE, find_audio_files, read_audio
from voxrepro.data.signal_processing import add_noise
from voxrepro.workspace.layout import Workspace


def compute_auroc(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
    pair_count = len(positive_scores) * len(negative_scores)
    return float(stats.mannwhitneyu(positive_scores, negative_scores).statistic / pair_count)


def compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error (ECE), over ten bins of equal size."""
    residuals = (confidences - is_correct)[np.argsort(confidences)]
    return float(sum(abs(bin_residuals.sum()) for bin_residuals in np.array_split(residuals, 10)) / len(residuals))


def summarize_confidences(confidences: np.ndarray, is_correct: np.ndarray) -> str:
    """Return the accuracy and the mean confidence, with the AUROC if there are both correct and incorrect results."""
    summary = f"{is_correct.mean():.0%} right, mean confidence {confidences.mean():.2f}"
    correct_confidences = confidences[is_correct]
    incorrect_confidences = confidences[~is_correct]
    if len(correct_confidences) and len(incorrect_confidences):
        auroc = compute_auroc(correct_confidences, incorrect_confidences)
        summary += f"; {correct_confidences.mean():.2f} if right, {incorrect_confidences.mean():.2f} if wrong"
        summary += f"; AUROC {auroc:.2f}"
    return summary


def main(recipe_name: str, noise_path: Path, speech_directory: Path) -> None:
    recipe = Workspace().get_recipe(recipe_name)
    model = voxrepro.load(recipe.model_directory)
    utterances = recipe.data.load_utterances("test")
    clean_waveforms = [utterance.read_waveform(recipe.corpus.audio_directory) for utterance in utterances]
    references = [utterance.semantics for utterance in utterances]
    noise = read_audio(noise_path, max_seconds=3600)
    rng = np.random.default_rng(0)
    noise_segments = [np.roll(noise, rng.integers(len(noise)))[: len(waveform)] for waveform in clean_waveforms]

    for snr_db in (None, 5, 0):
        waveforms = clean_waveforms
        if snr_db is not None:
            waveforms = [add_noise(*pair, snr_db) for pair in zip(clean_waveforms, noise_segments, strict=True)]
        predictions = list(model.predict_many(waveforms))
        is_correct = np.array([matches_reference(*pair) for pair in zip(predictions, references, strict=True)])
        confidences = np.array([prediction["confidence"] for prediction in predictions])
        print(f"test at {snr_db} dB: {summarize_confidences(confidences, is_correct)}")

    out_of_domain_sets = {
        "silence": [np.zeros(seconds * SAMPLE_RATE, np.float32) for seconds in range(1, 11)],
        "noise": noise_segments[:30],
        "other speech": [read_audio(path) for path in find_audio_files(speech_directory)[::10]],
    }
    for label, waveforms in out_of_domain_sets.items():
        confidences = np.array([prediction["confidence"] for prediction in model.predict_many(waveforms)])
        print(
            f"{label}: mean confidence {confidences.mean():.2f}, highest {confidences.max():.2f} of {len(confidences)}"
        )


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:4]))
