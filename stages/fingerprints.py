"""Store fingerprints of a model's training data beside it, by which a later test on that data is caught."""

from voxrepro.config.model_files import FINGERPRINTS_FILE
from voxrepro.data.provenance import record_training_data
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    inherited_path = recipe.inherited_fingerprints_path if recipe.settings.start else None
    record_training_data(run.get_staged_path(recipe.model_directory), recipe.data, inherited_path)
    if text_recipe := recipe.text_recipe:
        record = (text_recipe.model_directory / FINGERPRINTS_FILE).read_bytes()
        write_file_atomically(run.get_staged_path(recipe.text_model_directory / FINGERPRINTS_FILE), record)


if __name__ == "__main__":
    run_stage(main)
