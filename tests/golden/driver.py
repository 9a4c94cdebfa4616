"""Runs a recipe at toy size. After a refactoring, change this module and keep the expected values.

Training goes through the command lines of `voxrepro add` and of the stages. Only `decode_test_split` uses internal
interfaces, because predictions do not include log scores.
"""

import io
import json
import multiprocessing
import os
import runpy
import shutil
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import soundfile
import torch
import yaml
from safetensors.numpy import load_file, save_file

from tests.golden import inputs
from tests.utils import presets
from tests.utils.pretrained_models import write_encoders
from voxrepro.inference.cascade import CascadeRecognizer
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.core.weights_io import migrate_weight_name
from voxrepro.workspace.init import create_workspace
from voxrepro.workspace.layout import Workspace

INPUT_DIRECTORY = Path("..")  # relative to a workspace
LOSS_TRAINING = {"epochs": 2, "min_batches": 2, "precision": "fp32"}  # the other values are the preset's
SEARCH_TRAINING = LOSS_TRAINING | {
    "optimizer": {"kind": "adamw"},
    "lr": 0.015,
    "schedule": {"kind": "cosine", "warmup": 0.1},
    "accumulate": 1,
    "average": 1,
}
WEIGHT_STEP = 1 / 8
NBEST = 2
# Conditioning precedes the model, so one recipe with a feature cache and one without cover it.
CONDITIONED_RECIPES = ("slurp_direct", "timit_ctc")
_KERNEL_OVERRIDES = []  # an override is removed when its Library is garbage collected


@contextmanager
def start_worker():
    """Yield an executor for `run_recipe`. Its process has no GPU, and the stages may change its global state."""
    with tempfile.TemporaryDirectory() as directory:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, initialize_worker, [Path(directory)]) as executor:
            yield executor


def initialize_worker(directory):
    os.environ.update(CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1", DVCLIVE_LOGLEVEL="ERROR")
    os.environ.pop("DVC_ROOT", None)
    assert not torch.cuda.is_available()
    os.chdir(directory)
    override_bernoulli_kernel()
    override_layer_norm_bias()
    inputs.write_corpus(directory)
    inputs.overwrite_pretrained_weights(write_encoders(directory / "encoders"))


def override_bernoulli_kernel():
    """Make dropout masks portable. torch draws them from MKL on x86 and from its own generator on other CPUs."""

    def fill_bernoulli(tensor, p=0.5, *, generator=None):
        return tensor.copy_(torch.rand(tensor.shape, generator=generator) < p)

    _KERNEL_OVERRIDES.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings(action="ignore"):  # torch warns about any override
        library.impl("bernoulli_.float", fill_bernoulli, "CPU")


def override_layer_norm_bias():
    """Give each mel band of a convolution block a different initial bias.

    With equal biases, the bands of a masked frame tie in max pooling. Rounding then decides which band receives the
    gradient, and the losses of two CPUs differ by 1e-3 after a few steps.
    """
    reset_parameters = torch.nn.LayerNorm.reset_parameters

    def reset_with_band_offsets(layer):
        reset_parameters(layer)
        if len(layer.normalized_shape) == 2:  # (bands, channels)
            layer.bias.data += 0.01 * torch.arange(len(layer.bias))[:, None]

    torch.nn.LayerNorm.reset_parameters = reset_with_band_offsets


def run_recipe(name, preset, search_weights):
    """Return the losses of the first epochs, and the hypotheses of the same model with `search_weights` loaded."""
    with enter_workspace(name, preset, LOSS_TRAINING) as settings:
        losses = train_model(name)
        replace_weights(Path("models", name), search_weights)
        return losses | {"hypotheses": decode_test_split(Path("models", name), settings)}


def train_search_weights(name, preset, epoch_count):
    """Train until the hypotheses have a margin. Return the tensors that training changes, rounded to compress well."""
    states = []
    for overrides in (LOSS_TRAINING, SEARCH_TRAINING | {"epochs": epoch_count}):
        with enter_workspace(name, preset, overrides):
            train_model(name)
            states.append(read_weights(Path("models", name)))
    return {
        key: (np.round(weight / WEIGHT_STEP) * WEIGHT_STEP + 0.0 if weight.ndim > 1 else weight).astype(np.float16)
        for key, weight in states[1].items()
        if not np.array_equal(weight, states[0][key])
    }


@contextmanager
def enter_workspace(name, preset, train_overrides):
    """Change to a new workspace that has the recipe and its manifests, and yield the recipe's settings."""
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as directory, chdir(directory), redirect_stdout(io.StringIO()):
        create_workspace(Path())
        settings = write_toy_settings(name, preset, train_overrides)
        if settings.get("then"):
            write_toy_settings(settings["then"], preset, train_overrides)
        options = ["--corpus", INPUT_DIRECTORY / "corpus.csv", "--preset", preset]
        for role, key in [("noise", "noise"), ("rooms", "reverb")]:
            if settings["augment"].get(key):
                options += [f"--{role}", INPUT_DIRECTORY / role]
        run_module("voxrepro", "add", name, *options)
        run_module("voxrepro.stages.check")
        for corpus in read_yaml("params.yaml")["corpora"]["external"]:
            run_stage("fetch", corpus)
            run_stage("manifest", corpus)
        yield settings


def write_toy_settings(name, preset, train_overrides):
    settings = presets.build_tiny_settings(name, preset, INPUT_DIRECTORY / "encoders")
    settings["train"] |= train_overrides
    if train_overrides != LOSS_TRAINING:  # so that the model fits the clean test audio in a few epochs
        settings["augment"], settings["model"]["masking"] = {}, None
    settings["decode"]["precision"] = "fp32"
    settings["features"]["condition"] = name in CONDITIONED_RECIPES
    if settings["features"]["cache"]:
        settings["features"]["precision"] = "fp32"
    if language_model := settings["language_model"]:
        language_model["network"] |= {"hidden": 16, "embedding": 8}
        language_model["train"] |= train_overrides
    Path("params", preset, f"{name}.yaml").write_text(yaml.safe_dump(settings))
    return settings


def train_model(name):
    """Run the stages up to `models/name`. Return the losses of each network in it."""
    losses = {}
    if (text_recipe := read_yaml("params.yaml")["recipes"][name]["text_recipe"]) != "none":
        losses["text_model"] = train_model(text_recipe)
    stages = read_yaml(f"pipelines/{name}/dvc.yaml")["stages"]
    for stage in ("settings", "tokenizer", "pretrained_valid", "features", "train"):
        if stage in stages:
            run_stage(stage, name)
        if stage == "pretrained_valid" and name == "asr_whisper":  # no baseline, so that the tuned weights are saved
            Workspace().get_recipe(name).get_baseline_path("valid").write_text("")
    if text_recipe != "none":
        shutil.copytree(f"models/{text_recipe}", f"models/{name}/text_model")
    losses |= extract_losses(read_json(f"data/recipes/{name}/history.json"))
    if "language_model" in stages:
        run_stage("language_model", name)
        losses["language_model"] = extract_losses(read_json(f"data/recipes/{name}/language_history.json"))
    return losses


def extract_losses(history):
    return {f"{split}_losses": [epoch[f"{split}/loss"] for epoch in history["epochs"]] for split in ("train", "valid")}


def read_weights(model_directory):
    """Return all tensors, keyed by the subdirectory and the name, such as `language_model/output.bias`."""
    return {
        (path.parent.relative_to(model_directory) / name).as_posix(): weight
        for path in sorted(model_directory.rglob("model.safetensors"))
        for name, weight in load_file(path).items()
    }


def replace_weights(model_directory, replacements):
    """Overwrite the stored tensors with `replacements`, whose keys may be the weight names of format 1."""
    replacements = {migrate_weight_name(key): weight for key, weight in replacements.items()}
    weights = read_weights(model_directory)
    files = {}
    mismatches = [key for key, value in replacements.items() if key not in weights or weights[key].shape != value.shape]
    assert not mismatches, f"The model has no tensor with the name and shape of these search weights: {mismatches}"
    for key, weight in weights.items():
        path = model_directory / key
        files.setdefault(path.parent, {})[path.name] = replacements.get(key, weight).astype(weight.dtype)
    for directory, state in files.items():
        save_file(state, directory / "model.safetensors")


def read_json(path):
    return json.loads(Path(path).read_text())


def read_yaml(path):
    return yaml.safe_load(Path(path).read_text())


def run_stage(stage, name):
    run_module(f"voxrepro.stages.{stage}", name)


def run_module(module, *arguments):
    """Run `python -m module arguments` in this process, which saves importing torch for each stage."""
    sys.argv = [module, *map(str, arguments)]
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # runpy: already in sys.modules
            runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as error:
        if error.code:
            raise RuntimeError(f"{module} {arguments} exited with {error.code!r}") from None


def decode_test_split(model_directory, settings):
    recognizer_class = CascadeRecognizer if settings.get("then") else Recognizer
    recognizer = recognizer_class.load_directory(model_directory, DecodeConfig(**settings["decode"]), "cpu")
    texts = [inputs.remove_annotations(text) for _, text in inputs.UTTERANCES["test"]]
    if recognizer.takes_text:
        nbest_lists = recognizer.recognize_texts(texts, NBEST)
    else:
        paths = [INPUT_DIRECTORY / f"clips/test{index}.wav" for index in range(len(texts))]
        waveforms = [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths]
        nbest_lists = recognizer.recognize_batch(pad_sequences(waveforms), (), NBEST)
    return [[serialize_hypothesis(result) for result in results] for results in nbest_lists]


def serialize_hypothesis(result):
    output = result.output
    if not isinstance(output, str):
        output = output.intent + "".join(f" [{entity.type} : {entity.filler}]" for entity in output.entities)
    tokens = " ".join(map(str, result.hypothesis.tokens))
    return {
        "output": output,
        "tokens": tokens,
        "log_score": result.hypothesis.log_score,
        "capped": result.hypothesis.capped,
    }
