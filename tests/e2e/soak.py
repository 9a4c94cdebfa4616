"""Kill pipelines at random, and compare them with uninterrupted runs: python -m tests.e2e.soak [KILLS [SEED]]"""

import os
import random
import re
import signal
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

from tests.utils import presets
from tests.utils.corpus_fixtures import write_beep_table
from tests.utils.pretrained_models import write_encoders
from tests.utils.project import create_project

EPOCH_COUNTS = {"slurp_direct": 12, "slurp_nlu": 4, "swbd_crdnn": 1}
RESULT_PATTERNS = (
    "models/*/**/*.*",
    "metrics/*.json",
    "results/*/*.jsonl",
    "results/*/curves/**/*.tsv",
    "data/corpora/*/manifests/*",
)


def prepare_project(root, name, encoders, worker_count=0, bin_directory=None):
    """Return a workspace with the recipe at toy size. The one that caches features has a table, the others samples."""
    project = create_project(root, bin_directory)
    settings = presets.build_tiny_settings(name, "quick", encoders)
    settings["train"] |= {"epochs": EPOCH_COUNTS[name], "min_batches": 6}
    settings["train"] |= {"checkpoint_seconds": 0, "workers": worker_count}
    if settings.get("language_model"):
        settings["language_model"]["train"] |= {"epochs": 4, "checkpoint_seconds": 0}
    project.write_preset(name, settings)
    source = "sample"
    if name == "slurp_direct":
        write_beep_table(root / "recordings")
        source = "recordings/beeps.csv"
    project.run_voxrepro("add", name, "--corpus", source, "--preset", "quick")
    return project


def iterate_started_stages(process):
    return (match[1] for line in process.stdout if (match := re.match(r"Running stage '(.+)':", line)))


def time_stages(project, name):
    """Run the recipe without interruption, and return the duration of each stage."""
    with project.start_command("dvc", "repro", name) as process:
        start_times = [(stage, time.monotonic()) for stage in iterate_started_stages(process)]
    assert process.returncode == 0
    start_times.append((None, time.monotonic()))
    return {stage: end - start for (stage, start), (_, end) in pairwise(start_times)}


def run_with_kills(project, name, durations, target_stages, rng):
    """Run the recipe to its end, with a kill in each of `target_stages`. Return the kills that came in time."""
    kills = []
    while target_stages:
        with project.start_command("dvc", "repro", name) as process:
            stage = next((stage for stage in iterate_started_stages(process) if stage in target_stages), None)
            if not stage:
                assert process.wait() == 0, f"dvc repro failed after {kills}"
                break
            target_stages.remove(stage)
            delay = durations[stage] * rng.random() ** 0.5  # the start of a stage is only its imports
            time.sleep(delay)
            signal_number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal_number)
            process.stdout.read()
        if process.returncode:
            kills.append(f"{signal_number.name} {delay:.1f} s into {stage.rpartition(':')[2]}")
        lock_path = project.root / ".dvc/tmp/rwlock"
        if lock_path.exists() and not lock_path.read_text().endswith("}"):
            lock_path.unlink()  # as docs/reliability.md says
            kills[-1] += " (which broke DVC's own lock file)"
        for directory in project.root.glob(".dvc/cache/runs/*/*"):
            with suppress(OSError):
                directory.rmdir()  # only if it is empty, as docs/reliability.md says
    project.run_dvc("repro", name)
    return kills


def read_results(project):
    paths = [path for pattern in RESULT_PATTERNS for path in project.root.glob(pattern)]
    # A model card names its workspace's commit.
    return {path.relative_to(project.root): path.read_bytes() for path in paths if path.suffix != ".md"}


def assert_same_results(reference, project):
    expected = read_results(reference)
    actual = read_results(project)
    assert any(path.name == "model.safetensors" for path in expected)
    assert [path for path in expected.keys() | actual.keys() if expected.get(path) != actual.get(path)] == []
    assert all(path.name.startswith("finished-") for path in project.root.glob(".checkpoints/*/*"))


def main(total_kill_count=30, seed=0):
    rng = random.Random(seed)
    kill_count = 0
    with tempfile.TemporaryDirectory() as directory:
        encoders = write_encoders(Path(directory, "encoders"))
        for recipe_count, name in enumerate(EPOCH_COUNTS, start=1):
            reference = prepare_project(Path(directory, name), name, encoders)
            durations = time_stages(reference, name)
            for attempt in count():
                remaining_count = total_kill_count * recipe_count // len(EPOCH_COUNTS) - kill_count
                if remaining_count <= 0:
                    break
                target_stages = rng.choices(list(durations), list(durations.values()), k=remaining_count + 2)
                project = prepare_project(Path(directory, f"{name}-{attempt}"), name, encoders)
                kills = run_with_kills(project, name, durations, target_stages, rng)
                assert_same_results(reference, project)
                kill_count += len(kills)
                print(f"{name} is the same after: {'; '.join(kills)}", flush=True)
    print(f"{kill_count} kills, and no result changed.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
