"""Time a recipe through each interface: the DVC stages, the command line and Python.

Run it on an idle machine, in a clone: python -m benchmarks.recipe RECIPE [--trained]
Without --trained, it reruns every stage of the recipe.
"""

import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np

import voxrepro
from benchmarks.timing import measure_median_seconds
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.data.manifest import Utterance
from voxrepro.workspace.layout import Recipe, Workspace

_WORDS_PER_SECOND = 3  # converts a duration to the length of a text input


def time_stages(recipe_name: str) -> None:
    """Rerun the recipe's pipeline, and print the duration of each stage."""
    timestamps = [("DVC's start", time.perf_counter())]
    with subprocess.Popen(["dvc", "repro", "--force", recipe_name], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or []:
            if stage_match := re.match(r"Running stage '(?:.*:)?(.+)':", line):
                timestamps.append((stage_match[1], time.perf_counter()))
    if process.returncode:
        sys.exit(process.returncode)
    timestamps.append(("end", time.perf_counter()))
    for (label, start_time), (_, end_time) in pairwise(timestamps):
        print_duration(label, end_time - start_time)
    print_duration("all stages", timestamps[-1][1] - timestamps[0][1])


def time_commands(recipe: Recipe, input_arguments: list[str], temporary_directory: Path) -> None:
    corpus_path = str(recipe.corpus.source_path)
    trn_paths = [write_random_trn_file(temporary_directory / f"{seed}.trn", seed) for seed in (0, 1)]
    evaluate_command = ["voxrepro", "evaluate", str(recipe.model_directory), corpus_path]
    predict_command = ["voxrepro", "predict", str(recipe.model_directory)]
    commands = {
        "dvc repro, nothing to do": ["dvc", "repro", recipe.name],
        "voxrepro --help": ["voxrepro", "--help"],
        "voxrepro score wer, 5 x 2,000 words": ["voxrepro", "score", "wer", *trn_paths],
        "voxrepro predict, 1 input": [*predict_command, input_arguments[0]],
        f"voxrepro predict, {len(input_arguments)} inputs": [*predict_command, *input_arguments],
        "voxrepro check": ["voxrepro", "check", corpus_path],
        "voxrepro evaluate": [*evaluate_command, "--output-directory", str(temporary_directory / "evaluation")],
    }
    for label, command in commands.items():
        print_duration(label, measure_median_seconds(partial(subprocess.run, command, check=True, capture_output=True)))


def write_random_trn_file(path: Path, seed: int) -> str:
    word_ids = np.random.default_rng(seed).integers(50, size=(5, 2000))
    path.write_text("".join(f"{' '.join(f'w{n}' for n in row)} (s{index})\n" for index, row in enumerate(word_ids)))
    return str(path)


def time_python_interface(recipe: Recipe, utterance: Utterance) -> None:
    """Print the latency of `predict` on `utterance`, repeated or truncated to each of several durations."""
    model = voxrepro.load(recipe.model_directory)
    model_input: str | np.ndarray
    for seconds in (1, 3, 10, 30):
        if model.takes_text:
            model_input = " ".join(islice(cycle(utterance.text.split()), _WORDS_PER_SECOND * seconds))
        else:
            model_input = np.resize(utterance.read_waveform(recipe.corpus.audio_directory), seconds * SAMPLE_RATE)
        latency = measure_median_seconds(partial(model.predict, model_input))
        print_duration(f"predict() on {seconds} s", latency)


def print_duration(label: str, seconds: float) -> None:
    print(f"{label:<40} {seconds:8.3f} s", flush=True)


def main(recipe_name: str, is_trained: bool) -> None:
    recipe = Workspace().get_recipe(recipe_name)
    if not is_trained:
        time_stages(recipe_name)
    utterances = [utterance for utterance in recipe.corpus.read_split("test") if not utterance.problem][:100]
    input_arguments = [
        str(recipe.corpus.audio_directory / utterance.audio) if utterance.audio else f"--text={utterance.text}"
        for utterance in utterances
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        time_commands(recipe, input_arguments, Path(temporary_directory))
    time_python_interface(recipe, utterances[0])


if __name__ == "__main__":
    main(sys.argv[1], is_trained="--trained" in sys.argv)
