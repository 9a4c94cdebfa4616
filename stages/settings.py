"""Validate a recipe's settings before any of its results is deleted, and write each stage's effective ones."""

import json

from voxrepro.nn.frontends.speechbrain import is_speechbrain_model
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.workspace.dag import declare_recipe_stages
from voxrepro.workspace.environment import hash_stage_code
from voxrepro.workspace.experiment_check import check_experiment
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.pipeline_files import check_pipeline_files, is_locked_dependency
from voxrepro.workspace.stage_runner import StageRun, run_stage
from voxrepro.workspace.stage_settings import find_local_encoder, resolve_settings
from voxrepro.workspace.validation import validate_recipe


def main(recipe: Recipe, run: StageRun) -> None:
    check_experiment(recipe.workspace)
    stages = declare_recipe_stages(recipe)
    effective_settings = [resolve_settings(recipe, stage.settings_keys) for stage in stages]
    validate_recipe(recipe)
    check_pipeline_files(recipe.workspace, stages)
    # Of the frontends, only SpeechBrain's runs an encoder's code.
    has_encoder_frontend = is_speechbrain_model(recipe.settings.frontend.get("model", ""), recipe.workspace.main_root)
    for stage, settings in zip(stages, effective_settings, strict=True):
        if stage.hashed_packages and has_encoder_frontend:
            settings["code_sha256"] = hash_stage_code(stage)
        if stage.settings_path:
            write_file_atomically(run.get_staged_path(stage.settings_path), json.dumps(settings, indent=2) + "\n")
    if encoder_directory := find_local_encoder(recipe):
        run.write_link(recipe.encoder_link_path, encoder_directory)
    else:
        write_file_atomically(run.get_staged_path(recipe.encoder_link_path), "none\n")
    # The initial model may have been retrained since. That is an error only if this recipe has to train again.
    start = recipe.settings.start
    train_settings_path = recipe.settings_directory / "train.json"
    if start and not is_locked_dependency(recipe, "train", run.get_staged_path(train_settings_path)):
        start.resolve_directory(recipe.workspace.main_root, recipe.name)


if __name__ == "__main__":
    run_stage(main)
