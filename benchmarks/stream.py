"""Measure endpointing and the segmentation of commands: python -m benchmarks.stream MODEL TABLE [OPTIONS]

MODEL is an SLU model's directory or exported file. The commands are the clips of one split of TABLE, without the
silence around them. The rows are:

stream            All commands in one stream, 1 to 3 s apart, mixed with the recording --noise, or else white noise.
single            `predict` on each clip as it is.
hesitation_PAUSE  `predict` on each command with PAUSE seconds of silence inserted at its quietest point.
pairs_PAUSE       `predict` on two commands that are PAUSE seconds apart.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import voxrepro
from benchmarks.matching import matches_reference
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import SAMPLE_RATE, Waveform, read_audio
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.data.semantics import Semantics
from voxrepro.data.signal_processing import compute_rms
from voxrepro.runtime.predictor import MAX_TRANSCRIBED_SECONDS, Predictor
from voxrepro.runtime.results import Prediction

ROWS = ("stream", "single", "hesitation_0.8", "hesitation_2.5", "pairs_0", "pairs_0.3", "pairs_1.5")
_CHUNK_LENGTH = SAMPLE_RATE // 50
_FRAME_LENGTH = SAMPLE_RATE // 100
_MAX_LATENCY_SECONDS = 1.0
_MIN_CONFIDENCE = 0.5

type Metrics = dict[str, float]


class Command(NamedTuple):
    """A labeled clip."""

    clip: Waveform
    speech: Waveform  # without the silence around it
    semantics: Semantics

    def matches_prediction(self, prediction: Prediction) -> bool:
        return matches_reference(prediction, self.semantics)


def load_commands(table_path: Path, split: str) -> list[Command]:
    commands = []
    for utterance in read_corpus([table_path], "audio")[split]:
        clip = utterance.read_waveform(get_audio_directory(table_path))
        commands.append(Command(clip, trim_silence(clip), utterance.semantics))
    return commands


def compute_frame_powers(waveform: Waveform) -> np.ndarray:
    frames = waveform[: len(waveform) // _FRAME_LENGTH * _FRAME_LENGTH].reshape(-1, _FRAME_LENGTH)
    return np.convolve(frames.var(axis=1), np.ones(5), "same")


def trim_silence(waveform: Waveform) -> Waveform:
    """Return the longest run of sound within 30 dB of the peak. It is independent of the detector under test."""
    powers = compute_frame_powers(waveform)
    indices = np.flatnonzero(powers > 1e-3 * powers.max())
    run = max(np.split(indices, np.flatnonzero(np.diff(indices) > SAMPLE_RATE // _FRAME_LENGTH) + 1), key=len)
    return waveform[run[0] * _FRAME_LENGTH : (run[-1] + 1) * _FRAME_LENGTH]


def join_waveforms(waveforms: Sequence[Waveform], pauses: Sequence[float]) -> tuple[Waveform, np.ndarray]:
    """Return `waveforms`, each followed by its pause in seconds, and their (start, end) times, after 1 s of silence."""
    parts = [np.zeros(SAMPLE_RATE, np.float32)]
    for waveform, seconds in zip(waveforms, pauses, strict=True):
        parts += [waveform, np.zeros(int(seconds * SAMPLE_RATE), np.float32)]
    return np.concatenate(parts), np.cumsum([len(part) for part in parts[:-1]]).reshape(-1, 2) / SAMPLE_RATE


def run_stream(model: Predictor, waveform: Waveform) -> list[tuple[float, Prediction]]:
    """Return each prediction with the time at which live input would give it, counting the computation."""
    stream = model.create_stream()
    clock = 0.0
    timed_predictions = []
    for start in range(0, len(waveform), _CHUNK_LENGTH):
        start_cpu_time = time.process_time()
        start_time = time.perf_counter()
        predictions = stream.process_chunk(waveform[start : start + _CHUNK_LENGTH])
        # CPU time leaves out the other processes of a busy machine, and elapsed time counts parallel threads once.
        seconds = min(time.process_time() - start_cpu_time, time.perf_counter() - start_time)
        clock = max(clock, (start + _CHUNK_LENGTH) / SAMPLE_RATE) + seconds
        timed_predictions += [(clock, prediction) for prediction in predictions]
    return timed_predictions + [(clock, prediction) for prediction in stream.flush_buffer()]


def measure_stream(model: Predictor, commands: Sequence[Command], noise: Waveform, snr_db: float) -> Metrics:
    """Each command takes the prediction that overlaps it most. Any other prediction is invented."""
    speech = [command.speech for command in commands]
    waveform, times = join_waveforms(speech, np.random.default_rng(0).uniform(1, 3, len(speech)).tolist())
    noise_gain = compute_rms(np.concatenate(speech)) / compute_rms(noise) * 10 ** (-snr_db / 20)
    waveform += noise_gain * np.resize(noise, len(waveform))
    start_time = time.process_time()
    unmatched = run_stream(model, waveform)
    cpu_seconds = time.process_time() - start_time
    correct_count = 0
    latencies = []
    for command, (start, end) in zip(commands, times.tolist(), strict=True):
        overlaps = [min(end, each["end"]) - max(start, each["start"]) for _, each in unmatched]
        if max(overlaps, default=0) > 0:
            clock, prediction = unmatched.pop(int(np.argmax(overlaps)))
            correct_count += command.matches_prediction(prediction)
            latencies.append(clock - end)
    return {
        "correct": correct_count,
        "missed": len(commands) - len(latencies),
        "invented": len(unmatched),
        "late": sum(latency > _MAX_LATENCY_SECONDS for latency in latencies),
        "median_latency": round(float(np.median(latencies or np.nan)), 2),
        "max_latency": round(max(latencies, default=np.nan), 2),
        "real_time_factor": round(cpu_seconds * SAMPLE_RATE / len(waveform), 3),
    }


def insert_hesitation(speech: Waveform, pause_seconds: float) -> Waveform:
    """Return `speech` with a pause at the quietest frame of its middle half."""
    powers = compute_frame_powers(speech)
    quarter = len(powers) // 4
    cut = (quarter + int(powers[quarter : len(powers) - quarter].argmin())) * _FRAME_LENGTH
    return join_waveforms([speech[:cut], speech[cut:]], [pause_seconds, 1])[0]


def measure_single_commands(model: Predictor, commands: Sequence[Command], waveforms: Sequence[Waveform]) -> Metrics:
    """`correct` counts the commands that are not split. `split_correct` counts the top-level fields of the others."""
    metrics: Metrics = {"correct": 0, "split": 0, "split_correct": 0}
    for command, prediction in zip(commands, model.predict_many(waveforms), strict=True):
        is_split = "segments" in prediction
        metrics["split"] += is_split
        metrics["split_correct" if is_split else "correct"] += command.matches_prediction(prediction)
    return metrics


def measure_pairs(model: Predictor, commands: Sequence[Command], pause_seconds: float) -> Metrics:
    """Each command is in one pair. `correct` counts the commands of the pairs that have two segments."""
    metrics: Metrics = {"pairs": len(commands) // 2, "separated": 0, "correct": 0, "merged_confidently": 0}
    for pair in zip(commands[::2], commands[1::2], strict=False):
        prediction = model.predict(join_waveforms([command.speech for command in pair], [pause_seconds, 1])[0])
        metrics["merged_confidently"] += prediction["confidence"] >= _MIN_CONFIDENCE
        if len(prediction.get("segments", ())) == len(pair):
            metrics["separated"] += 1
            metrics["correct"] += sum(map(Command.matches_prediction, pair, prediction["segments"]))
    return metrics


def measure_row(row: str, model: Predictor, commands: Sequence[Command], noise: Waveform, snr_db: float) -> Metrics:
    if row == "stream":
        return measure_stream(model, commands, noise, snr_db)
    if row == "single":
        return measure_single_commands(model, commands, [command.clip for command in commands])
    pause_seconds = float(row.partition("_")[2])
    if row.startswith("hesitation"):
        waveforms = [insert_hesitation(command.speech, pause_seconds) for command in commands]
        return measure_single_commands(model, commands, waveforms)
    return measure_pairs(model, commands, pause_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("table_path", metavar="TABLE", type=Path)
    parser.add_argument("--noise", dest="noise_path", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--snr-db", type=float, default=15, help="of the commands' speech, over the whole stream")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    model = voxrepro.load(arguments.model)
    commands = load_commands(arguments.table_path, arguments.split)
    noise = np.random.default_rng(0).standard_normal(60 * SAMPLE_RATE, np.float32)
    if arguments.noise_path:
        noise = read_audio(arguments.noise_path, max_seconds=MAX_TRANSCRIBED_SECONDS)
    model.predict(commands[0].clip)  # the first call allocates and initializes
    for row in arguments.rows:
        metrics = {"commands": len(commands)} | measure_row(row, model, commands, noise, arguments.snr_db)
        print(row, json.dumps(metrics), flush=True)


if __name__ == "__main__":
    main()
