"""Decode a recipe's further test sets with its finished model, unless the model was trained on one of them."""

from voxrepro.data.provenance import check_test_set_leakage
from voxrepro.inference.loading import load_recognizer
from voxrepro.inference.split_decoding import decode_split
from voxrepro.nn.core.device import tune_process
from voxrepro.runtime.prediction_files import write_decoded_split
from voxrepro.utils.resume_state import track_completion
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    tune_process()
    for data in recipe.test_sets.values():
        check_test_set_leakage(recipe.model_directory, data)
    recognizer, calibration = load_recognizer(recipe.model_directory)
    with track_completion(run.resume_directory):
        for label, data in recipe.test_sets.items():
            journal_directory = run.resume_directory / label
            journal_directory.mkdir(exist_ok=True)
            results = decode_split(recognizer, data, "test", journal_directory)
            path = run.get_staged_path(recipe.get_test_set_path(label))
            write_decoded_split(path, results, calibration, recipe.settings.scored_target, data.corpus.facts)


if __name__ == "__main__":
    run_stage(main)
