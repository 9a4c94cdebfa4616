"""Time the pipeline on large generated corpora: python -m benchmarks.scale DIRECTORY [clips|segments COUNT]...

It creates a workspace in DIRECTORY. Clips are FLAC files of about 3 s, as in SLURP. Segments are about 4 s of
two-channel mu-law calls, as in Switchboard. Training is killed 10 s after its first step.
"""

import re
import shlex
import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import torch

from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.datasets.augmentation import AugmentConfig
from voxrepro.datasets.bucketing import build_epoch_batches
from voxrepro.datasets.factory import build_audio_dataset
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import get_durations, get_epoch_views
from voxrepro.workspace.add import RecipeRequest, add_recipe
from voxrepro.workspace.init import create_workspace
from voxrepro.workspace.layout import Recipe, Workspace
from voxrepro.workspace.template import read_builtin_preset

_DEFAULT_ARGUMENTS = ["clips", "14000", "clips", "140000", "segments", "260000"]
_RECIPE_NAME = "large"
_TEMPLATE_RECIPE = "swbd_crdnn"
_DISTINCT_FILE_COUNT = 200  # the other files are hard links to these, which saves disk space
_HELD_OUT_SPLITS = {0: "valid", 1: "test"}  # by the index of the distinct file, so that none is in two splits
_SEGMENTS_PER_CALL = 100  # over both channels
_SEGMENT_INTERVAL_SECONDS = 8  # between the starts of a channel's segments
_CALL_SAMPLE_RATE = 8000
_LOADER_BATCH_SECONDS = 48
_LOADER_WORKER_COUNT = 2


def write_recording(path: Path, is_call: bool, rng: np.random.Generator) -> None:
    """Write white noise, as a two-channel mu-law SPHERE call or as a clip of log-normal duration."""
    if is_call:
        sample_count = _CALL_SAMPLE_RATE * _SEGMENT_INTERVAL_SECONDS * _SEGMENTS_PER_CALL // 2
        soundfile.write(path, rng.normal(0, 0.02, (sample_count, 2)), _CALL_SAMPLE_RATE, "ULAW", format="NIST")
    else:
        sample_count = int(SAMPLE_RATE * min(rng.lognormal(1, 0.45), 15))
        soundfile.write(path, rng.normal(0, 0.02, sample_count), SAMPLE_RATE)


def write_corpus(corpus_directory: Path, kind: str, utterance_count: int) -> Path:
    """Write the recordings and a CSV table of their utterances, and return the table's path."""
    rng = np.random.default_rng(0)
    is_call = kind != "clips"
    utterances_per_file = _SEGMENTS_PER_CALL if is_call else 1
    suffix = "sph" if is_call else "flac"
    rows = ["audio,split,start,end,channel,text"]
    corpus_directory.mkdir(parents=True)
    for file_index in range(utterance_count // utterances_per_file):
        path = corpus_directory / f"{file_index}.{suffix}"
        distinct_index = file_index % _DISTINCT_FILE_COUNT
        if file_index == distinct_index:
            write_recording(path, is_call, rng)
        else:
            path.hardlink_to(path.with_stem(str(distinct_index)))
        split = _HELD_OUT_SPLITS.get(distinct_index, "train")
        for segment_index in range(utterances_per_file):
            position, channel = divmod(segment_index, 2)
            start = _SEGMENT_INTERVAL_SECONDS * position
            segment_cells = f"{start},{start + rng.uniform(0.5, 7.5):.2f},{channel}" if is_call else ",,"
            text = " ".join(f"w{word_id}" for word_id in rng.integers(500, size=3))
            rows.append(f"{path.name},{split},{segment_cells},{text}")
    table_path = corpus_directory / "table.csv"
    table_path.write_text("\n".join(rows) + "\n")
    return table_path


def prepare_workspace(root: Path, table_path: Path) -> Recipe:
    """Create a workspace, and return its recipe: the quick preset, with the full preset's augmentation."""
    create_workspace(root)
    quick_preset = (read_builtin_preset(_TEMPLATE_RECIPE, "quick") or b"").decode()
    full_preset = (read_builtin_preset(_TEMPLATE_RECIPE, "full") or b"").decode()
    augment_pattern = re.compile(r"^augment:.*?\n\n", re.DOTALL | re.MULTILINE)
    preset = augment_pattern.sub(augment_pattern.findall(full_preset)[0], quick_preset)
    preset = preset.replace("checkpoint_seconds: 20", "checkpoint_seconds: 0")  # a checkpoint after every step
    workspace = Workspace(root)
    workspace.get_preset_path(_TEMPLATE_RECIPE, "quick").write_text(preset)
    return add_recipe(workspace, RecipeRequest(_RECIPE_NAME, _TEMPLATE_RECIPE, str(table_path), "quick"))


def time_repro(root: Path, *targets: str) -> float:
    """Return the seconds that `dvc repro` takes on `targets`."""
    start_time = time.perf_counter()
    subprocess.run(["dvc", "repro", *targets], cwd=root, check=True, capture_output=True)
    return time.perf_counter() - start_time


def measure_training_start(root: Path) -> tuple[float, float]:
    """Return the seconds until the first step has saved its checkpoint, and the peak memory in GB 10 s later."""
    command = [sys.executable, "-m", "voxrepro.stages.train", _RECIPE_NAME]
    start_time = time.perf_counter()
    with subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL) as process:
        while not any(root.glob(f".checkpoints/{_RECIPE_NAME}/*/step-*")) and process.poll() is None:
            time.sleep(0.05)
        first_step_seconds = time.perf_counter() - start_time
        time.sleep(10)
        if process.poll() is not None:
            sys.exit(f"The train stage exited with status {process.returncode}. In {root}, run: {shlex.join(command)}")
        peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
        process.kill()
    return first_step_seconds, int(peak_kb) / 1e6


def measure_loader_throughput(recipe: Recipe) -> float:
    """Return the seconds of audio that the loader's workers deliver per second, with the recipe's augmentation."""
    augment_config = recipe.get_section("augment", AugmentConfig)
    dataset = build_audio_dataset(recipe.data, "train", augment_config, recipe.seed)
    index_batches = build_epoch_batches(get_durations(dataset), _LOADER_BATCH_SECONDS, 0, 0)[:300]
    views = get_epoch_views(0, augment_config.keep_clean)
    view_batches = [[(index, view) for index in indices for view in views] for indices in index_batches]
    batches = BatchLoader(dataset, torch.device("cpu"), _LOADER_WORKER_COUNT).load_batches(view_batches)
    list(islice(batches, 10))  # warm-up
    start_time = time.perf_counter()
    sample_count = sum(int(batch.lengths.sum()) for batch in batches)
    return sample_count / SAMPLE_RATE / (time.perf_counter() - start_time)


def measure_pipeline(output_directory: Path, kind: str, utterance_count: int) -> None:
    """Print the metrics for one corpus, and delete the corpus and its workspace."""
    root = output_directory / f"{kind}-{utterance_count}"
    corpus_directory = output_directory / f"{kind}-{utterance_count}-corpus"
    recipe = prepare_workspace(root, write_corpus(corpus_directory, kind, utterance_count))
    tokenizer_target = f"pipelines/{recipe.name}/dvc.yaml:tokenizer"
    features_target = f"pipelines/{recipe.name}/dvc.yaml:features"
    metrics = {
        "preparation, s": time_repro(root, f"pipelines/corpora/{recipe.corpus.name}/dvc.yaml:manifest"),
        "tokenizer and features, s": time_repro(root, tokenizer_target, features_target),
        "nothing to do, s": time_repro(root, features_target),
    }
    metrics["first step, s"], metrics["training's peak, GB"] = measure_training_start(root)
    metrics["loader, audio s/s"] = measure_loader_throughput(recipe)
    summary = "; ".join(f"{label} {value:.1f}" for label, value in metrics.items())
    print(f"{utterance_count:,} {kind}: {summary}", flush=True)
    shutil.rmtree(root)
    shutil.rmtree(corpus_directory)


if __name__ == "__main__":
    arguments = sys.argv[2:] or _DEFAULT_ARGUMENTS
    for kind, utterance_count in zip(arguments[::2], arguments[1::2], strict=True):
        measure_pipeline(Path(sys.argv[1]).absolute(), kind, int(utterance_count))
