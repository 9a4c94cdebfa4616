"""Parametrization over the built-in recipes, and cheaper variants of their settings."""

import pytest

from tests.utils import presets


def select_distinct_recipes(preset, sections):
    """Return the first recipe with each distinct value of `sections`, for a test that depends on no other setting."""
    names_by_settings = {}
    for name in presets.RECIPE_NAMES:
        settings = presets.read_settings(name, preset)
        names_by_settings.setdefault(repr([settings[section] for section in sections]), name)
    return list(names_by_settings.values())


def limit_encoder_depth(settings, layer_count=2):
    """Keep at most `layer_count` encoder layers. Only the first differs from the others, in its input dimension."""
    if encoder := settings["model"]["encoder"]:
        encoder["layers"] = min(encoder["layers"], layer_count)
    return settings


for_each_recipe = pytest.mark.parametrize("name", presets.RECIPE_NAMES)
for_each_preset = pytest.mark.parametrize("preset", ["quick", "full"])
# Recipes that differ only in their corpus, tokenizer or search have the same network and the same training step.
for_each_full_network = pytest.mark.parametrize("name", select_distinct_recipes("full", ["frontend", "model"]))
