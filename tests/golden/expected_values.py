"""Reads and writes the expected values: for each recipe and preset, a JSON file and the search weights."""

import json
import lzma
from pathlib import Path

from safetensors import numpy as safetensors

DIRECTORY = Path(__file__).parent / "expected"
PRESETS = ("quick", "full")


def get_results_path(name, preset):
    return DIRECTORY / preset / f"{name}.json"


def get_weights_path(name, preset):
    return DIRECTORY / preset / f"{name}.safetensors.xz"


def read_results(name, preset):
    return json.loads(get_results_path(name, preset).read_text())


def write_results(name, preset, results):
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 6))
    get_results_path(name, preset).write_text(json.dumps(rounded, indent=1) + "\n")


def read_search_weights(name, preset):
    return safetensors.load(lzma.decompress(get_weights_path(name, preset).read_bytes()))


def write_search_weights(name, preset, weights):
    path = get_weights_path(name, preset)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(safetensors.save(weights)))
