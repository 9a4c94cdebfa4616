"""Score an SLU model in noise as Picovoice's benchmark does: python -m benchmarks.commands_in_noise MODEL TABLE NOISE

MODEL is a model directory or an exported file. The SNR is the ratio of the energies of the loudest frames of the speech
and of the noise. `exact` is voxrepro's exact match, and `lenient` is Picovoice's, for which an extra slot is no error.
Each recording is decoded as one command, as `voxrepro evaluate` does.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.matching import matches_reference
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import Waveform, find_audio_files, read_audio
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.loading import load_named_model
from voxrepro.nn.core.device import tune_process

_FRAME_LENGTH = 2048  # samples
_CLEAN = "clean"
_LEVELS = (_CLEAN, "6", "9", "12", "15", "18", "21", "24")
_MAX_OTHER_RECORDING_COUNT = 30
_CONFIDENCE_THRESHOLD = 0.5


def compute_peak_energy(waveform: Waveform) -> float:
    """Return the energy of the loudest whole frame."""
    frames = waveform[: len(waveform) // _FRAME_LENGTH * _FRAME_LENGTH].reshape(-1, _FRAME_LENGTH)
    return float(np.square(frames, dtype=np.float64).sum(axis=1).max())


def mix_noise(speech: Waveform, noise: Waveform, snr_db: float, rng: np.random.Generator) -> Waveform:
    """Return `speech` with a random excerpt of `noise`, at a peak of half the full scale."""
    start = rng.integers(len(noise) - len(speech), endpoint=True)
    excerpt = noise[start : start + len(speech)]
    gain: float = (compute_peak_energy(speech) / compute_peak_energy(excerpt) / 10 ** (snr_db / 10)) ** 0.5
    mixture: Waveform = speech + excerpt * gain
    mixture /= 2 * np.abs(mixture).max()
    return mixture


def score_prediction(prediction: Mapping[str, Any], reference: Utterance) -> list[bool]:
    """Return whether the prediction is correct, and whether it is so if its extra slots are ignored."""
    return [matches_reference(prediction, reference.semantics, is_lenient) for is_lenient in (False, True)]


def describe_confidences(predictions: Sequence[Mapping[str, Any]]) -> str:
    confidences = [prediction["confidence"] for prediction in predictions]
    count = sum(confidence >= _CONFIDENCE_THRESHOLD for confidence in confidences)
    return f"mean confidence {fmean(confidences):.2f}, {count} of {len(confidences)} at {_CONFIDENCE_THRESHOLD} or more"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--levels", nargs="*", default=_LEVELS, help="clean, or an SNR in dB")
    parser.add_argument("--other-speech", type=Path, help="a directory of recordings that are not commands")
    arguments = parser.parse_args()

    tune_process()
    recognizer, calibration, _ = load_named_model(arguments.model)

    def predict_waveforms(waveforms: Sequence[Waveform]) -> list[dict[str, Any]]:
        return [result.serialize_fields(calibration) for [result] in recognizer.recognize_waveforms(waveforms)]

    utterances = read_corpus([arguments.table], "audio", default_split="test")[arguments.split]
    clips = [utterance.read_waveform(get_audio_directory(arguments.table)) for utterance in utterances]
    noise = read_audio(arguments.noise, max_seconds=3600)
    noisy_scores = []
    for level in arguments.levels:
        waveforms = clips
        if level != _CLEAN:  # each level has other excerpts
            rng = np.random.default_rng(list(level.encode()))
            waveforms = [mix_noise(clip, noise, float(level), rng) for clip in clips]
        predictions = predict_waveforms(waveforms)
        scores = 100 * np.mean([score_prediction(*pair) for pair in zip(predictions, utterances, strict=True)], axis=0)
        noisy_scores += [] if level == _CLEAN else [scores]
        print(
            f"{level:>5}: exact {scores[0]:.2f}, lenient {scores[1]:.2f}; {describe_confidences(predictions)}",
            flush=True,
        )
    if noisy_scores:
        print("in noise: exact {:.2f}, lenient {:.2f}".format(*np.mean(noisy_scores, axis=0)))
    if arguments.other_speech:
        paths = find_audio_files(arguments.other_speech)
        paths = paths[:: 1 + (len(paths) - 1) // _MAX_OTHER_RECORDING_COUNT]
        print(f"other speech: {describe_confidences(predict_waveforms(list(map(read_audio, paths))))}")


if __name__ == "__main__":
    main()
