"""Score a recipe's predictions, and align them with the references."""

import json
from dataclasses import replace

from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.evaluation.confusion import format_confusion_plot, list_label_pairs
from voxrepro.evaluation.run_results import RunResults
from voxrepro.scoring.baseline import score_baseline
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    target = recipe.settings.scored_target
    labeled_tests = {
        label: RunResults.load_predictions(data, target, {"test": recipe.get_test_set_path(label)})
        for label, data in recipe.test_sets.items()
    }
    results = RunResults.load_predictions(recipe.data, target, recipe.find_predictions())
    results = replace(results, labeled_tests=labeled_tests)
    results.write_alignments(run.get_staged_path(recipe.alignments_directory))
    write_versioned_json(run.get_staged_path(recipe.stats_path), results.collect_stats(), indent=None)
    if label_pairs := list_label_pairs(results):
        write_file_atomically(run.get_staged_path(recipe.confusion_path), format_confusion_plot(label_pairs))
    metrics = results.compute_metrics()
    if recipe.settings.has_baseline:
        if "pretrained" in labeled_tests:
            raise UserError("The test set 'pretrained' would replace the metric wer_pretrained. Relabel it.")
        for split, suffix in (("test", "pretrained"), ("valid", "pretrained_valid")):
            scores = score_baseline(recipe.data, split, recipe.get_baseline_path(split))
            metrics |= {f"{name}_{suffix}": round(score, 3) for name, score in scores.items()}
    if recipe.settings.language_model:
        history = json.loads(recipe.language_history_path.read_bytes())
        metrics["perplexity_valid"] = round(history["epochs"][history["best_epoch"] - 1]["valid/perplexity"], 3)
    write_file_atomically(run.get_staged_path(recipe.metrics_path), json.dumps(metrics, indent=2) + "\n")


if __name__ == "__main__":
    run_stage(main)
