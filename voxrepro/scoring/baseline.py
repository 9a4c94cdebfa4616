"""The scores of the off-the-shelf model that a recipe starts from."""

from pathlib import Path

from voxrepro.data.prepared_corpus import GLM_FILE, RecipeData
from voxrepro.scoring.factory import create_task, get_off_the_shelf_facts
from voxrepro.scoring.predictions import read_predictions


def score_baseline(data: RecipeData, split: str, predictions_path: Path) -> dict[str, float]:
    """Return the headline metrics that `voxrepro evaluate` gives, or none if the model has no predictions."""
    facts = data.corpus.facts
    if not (predictions := read_predictions(predictions_path, facts.id_key)):
        return {}
    utterances = data.load_utterances(split)
    glm_path = data.corpus.manifest_directory / GLM_FILE if split == "test" else None
    task = create_task("text", get_off_the_shelf_facts(facts), glm_path, utterances)
    metrics = task.compute_metrics([(utterance, predictions.get(utterance.id)) for utterance in utterances])
    return {name: metrics[name] for name in task.headline_metrics}
