"""Decode the test split with the recognizer that a recipe starts from, as `voxrepro evaluate` does."""

from voxrepro.inference.pretrained_decoding import write_baseline_predictions
from voxrepro.nn.fine_tuning import PretrainedCheckpoint
from voxrepro.tokenizer import load_tokenizer
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    checkpoint = PretrainedCheckpoint(recipe.settings.frontend["model"], recipe.workspace.main_root)
    path = run.get_staged_path(recipe.get_baseline_path("test"))
    write_baseline_predictions(checkpoint, load_tokenizer(recipe.tokenizer_directory), recipe.data, "test", path)


if __name__ == "__main__":
    run_stage(main)
