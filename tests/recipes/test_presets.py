"""The settings files of the built-in recipes."""

import re

from tests.recipes.recipe_cases import for_each_preset, for_each_recipe
from tests.utils import presets
from voxrepro.config.recipe import DataConfig
from voxrepro.datasets.augmentation import AugmentConfig
from voxrepro.datasets.feature_extraction import FeaturesConfig
from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.frontends.factory import FrontendConfig
from voxrepro.nn.model import ModelConfig
from voxrepro.tokenizer import TokenizerConfig
from voxrepro.training.config import TrainConfig

SECTION_SCHEMAS = {
    "data": DataConfig,
    "tokenizer": TokenizerConfig,
    "frontend": FrontendConfig,
    "augment": AugmentConfig,
    "features": FeaturesConfig,
    "model": ModelConfig,
    "train": TrainConfig,
    "decode": DecodeConfig,
}
MAX_CHECKPOINT_SECONDS = {"quick": 30, "full": 900}


def iterate_leaf_keys(values):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from iterate_leaf_keys(value)
        else:
            yield key


@for_each_recipe
@for_each_preset
def test_every_setting_is_valid_and_documented(name, preset):
    documentation = (presets.ROOT / "docs/settings.md").read_text()
    settings = presets.read_settings(name, preset)
    for section, schema in SECTION_SCHEMAS.items():
        keys = iterate_leaf_keys(schema.model_validate(settings[section]).model_dump())
        assert [key for key in keys if not re.search(rf"[`.]{key}[`.:]", documentation)] == []
    assert f"`{name}`" in (presets.ROOT / "docs/recipes.md").read_text()


@for_each_recipe
@for_each_preset
def test_pretrained_model_is_pinned_and_checkpoint_interval_is_bounded(name, preset):
    settings = presets.read_settings(name, preset)
    if "model" in settings["frontend"]:
        assert re.search("@[0-9a-f]{40}$", settings["frontend"]["model"])
    for section in filter(None, [settings, settings["language_model"]]):
        assert TrainConfig(**section["train"]).checkpoint_seconds <= MAX_CHECKPOINT_SECONDS[preset]
