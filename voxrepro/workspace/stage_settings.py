"""Each stage's effective settings: validated, with defaults and overrides, and without those that change no result."""

import hashlib
import json
import pkgutil
from pathlib import Path
from typing import Any

from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.cache import format_file_stamp
from voxrepro.workspace.layout import STATE_DIRECTORY, Recipe
from voxrepro.workspace.params import CORPUS_ROLES, NONE

# By name, so that a stage imports only the schemas of its own sections.
SECTION_SCHEMAS = {
    "tokenizer": "voxrepro.tokenizer:TokenizerConfig",
    "frontend": "voxrepro.nn.frontends.factory:FrontendConfig",
    "augment": "voxrepro.datasets.augmentation:AugmentConfig",
    "features": "voxrepro.datasets.feature_extraction:FeaturesConfig",
    "model": "voxrepro.nn.model:ModelConfig",
    "train": "voxrepro.training.config:TrainConfig",
    "language_model": "voxrepro.training.config:LanguageModelSettings",
    "decode": "voxrepro.inference.config:DecodeConfig",
}


def resolve_settings(recipe: Recipe, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the JSON values of `keys`, which are sections of the recipe's file, or facts about the recipe."""
    return {key: _resolve_setting(recipe, key) for key in keys}


def find_local_encoder(recipe: Recipe) -> Path | None:
    """Return `frontend.model` if it is a directory."""
    model = recipe.settings.frontend.get("model")
    directory = recipe.workspace.main_root / Path(model).expanduser() if isinstance(model, str) and model else None
    return directory if directory and directory.is_dir() else None


def _hash_local_encoder(recipe: Recipe) -> str | None:
    """Return the hash of the local encoder's files, cached by their sizes and times."""
    workspace = recipe.workspace
    if not (directory := find_local_encoder(recipe)):
        return None
    paths = sorted(path for path in directory.glob("[!.]*") if path.is_file())
    stamps = [format_file_stamp(path.resolve(), path.stat()) for path in paths]
    cache_path = (
        workspace.main_root / STATE_DIRECTORY / "hashes" / hashlib.sha256(json.dumps(stamps).encode()).hexdigest()
    )
    if not cache_path.exists():
        digest = hashlib.sha256()
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        write_file_atomically(cache_path, digest.hexdigest())
    return cache_path.read_text()


def _resolve_setting(recipe: Recipe, key: str) -> Any:
    match key:
        case "seed":
            return recipe.seed
        case "encoder_sha256":
            return _hash_local_encoder(recipe)
        case "pretrained_model":
            return recipe.settings.frontend.get("model")
        case "sources":
            sources = dict.fromkeys(CORPUS_ROLES, NONE)
            sources |= {role: ", ".join(corpus.entry.sources) for role, corpus in recipe.corpora.items()}
            return sources | {"text_recipe": recipe.entry.text_recipe, "preset": recipe.entry.preset}
        case "start" | "data" | "report":
            return recipe.settings.model_dump(mode="json")[key]
    return recipe.get_section(key, pkgutil.resolve_name(SECTION_SCHEMAS[key])).model_dump(mode="json")
