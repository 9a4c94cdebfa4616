"""The built-in recipes' settings, as they are and at toy size."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
RECIPE_NAMES = sorted(path.stem for path in (ROOT / "params/full").glob("*.yaml"))
TEXT_RECIPES = ("slurp_nlu", "slurp_roberta")
_TINY_SIZES = {
    "hidden": 16,
    "output": 16,
    "embedding": 8,
    "size": 16,
    "channels": 4,
    "feed_forward": 16,
    "joint": 16,
    "heads": 2,
}


def read_settings(name, preset):
    return yaml.safe_load((ROOT / "params" / preset / f"{name}.yaml").read_text())


def build_tiny_settings(name, preset, encoders):
    """Return the preset with small layers, and a small random model of the same family for a pretrained one."""
    settings = read_settings(name, preset)
    settings["model"] = _shrink_layers(settings["model"])
    if (frontend := settings["frontend"])["kind"] == "pretrained":
        family = next(family for family in ("whisper", "hubert", "wav2vec2", "roberta") if family in frontend["model"])
        frontend["model"] = str(encoders / (f"{family}-layer-norm" if "lv60" in frontend["model"] else family))
        frontend |= {"layers": None} | ({"freeze": 1} if isinstance(frontend["freeze"], int) else {})
    for module in filter(None, [settings["model"]["encoder"], settings["model"]["decoder"]]):
        if module["kind"] in ("conformer", "transformer"):
            module["layers"] = 2
        if "padding" in frontend:
            frontend["model"] += "-recognizer"
            frontend["padding"]["samples"] = 8
            settings["tokenizer"]["language"] = "en"
            settings["decode"]["tokens_a_frame"] = 0.02
        elif module.get("pretrained"):
            module |= {"hidden": 32, "feed_forward": 32}
            frontend["model"] += "-whole"
    return settings


def _shrink_layers(value, key=None):
    if isinstance(value, dict):
        return {name: _shrink_layers(item, name) for name, item in value.items()}
    if key not in _TINY_SIZES:
        return value
    return [_TINY_SIZES[key]] * len(value) if isinstance(value, list) else _TINY_SIZES[key]
