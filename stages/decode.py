"""Decode the validation and test splits, calibrate the confidence, and store both settings with the model."""

import json
import logging

from voxrepro.config.model_files import DECODE_FILE, DOMAIN_FILE, LANGUAGE_MODEL_DIRECTORY, TEXT_MODEL_DIRECTORY
from voxrepro.data.model_digests import compute_digests
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.inference.cascade import CascadeRecognizer
from voxrepro.inference.confidence_fitting import fit_calibration, fit_domain_model
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.leakage import check_cascade_leakage, check_noise_leakage
from voxrepro.inference.lm_weight_selection import select_lm_weight
from voxrepro.inference.loading import InferenceConfig
from voxrepro.inference.pretrained import GREEDY_CONFIG, PretrainedRecognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.split_decoding import decode_splits
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.model_io import load_model, save_model
from voxrepro.runtime.prediction_files import write_decoded_split
from voxrepro.scoring.factory import create_task
from voxrepro.utils.resume_state import track_completion
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.decode")


def main(recipe: Recipe, run: StageRun) -> None:
    tune_process()
    config = recipe.get_section("decode", DecodeConfig)
    check_noise_leakage(recipe.data, recipe.name)
    is_untuned = _is_untuned(recipe)
    if config.lm_weight_candidates and not is_untuned:
        config = select_lm_weight(recipe.model_directory, config, recipe.data)
    recognizer: Recognizer
    if text_recipe := recipe.text_recipe:  # the model's directory gets a copy of the text model, and so can be moved
        check_cascade_leakage(recipe.data, text_recipe.data, text_recipe.name)
        save_model(run.get_staged_path(recipe.text_model_directory), load_model(text_recipe.model_directory))
        recognizer = CascadeRecognizer.load_directory(recipe.model_directory, config, None, text_recipe.model_directory)
    elif is_untuned:
        log.info("The model is the untuned one, so it is decoded greedily, as `voxrepro evaluate` does.")
        config = GREEDY_CONFIG.model_copy(update={"test_snr_db": config.test_snr_db})
        recognizer = PretrainedRecognizer.load_directory(recipe.model_directory, config)
    else:
        recognizer = Recognizer.load_directory(recipe.model_directory, config)
    log.info("beam %d, on %s", config.beam, recognizer.device)

    task = create_task(
        recipe.settings.scored_target, recipe.corpus.facts, references=recipe.data.load_utterances("valid")
    )
    staged_directory = run.get_staged_path(recipe.model_directory)
    if not (recognizer.is_transcriber or recipe.settings.uses_grammar):  # all real speech is far from synthetic voices
        recognizer.domain_model = fit_domain_model(recognizer, recipe.data)
        recognizer.domain_model.save_file(staged_directory / DOMAIN_FILE)
    with track_completion(run.resume_directory):
        decoded_splits = decode_splits(recognizer, recipe.data, run.resume_directory)
        calibration = fit_calibration(recognizer, recipe.data, task, decoded_splits["valid"])
    for name, results in decoded_splits.items():
        path = run.get_staged_path(recipe.get_predictions_path(name))
        write_decoded_split(path, results, calibration, recipe.settings.scored_target, recipe.corpus.facts)

    digests = compute_digests(recipe.model_directory) | compute_digests(staged_directory, names=[DOMAIN_FILE])
    digests |= compute_digests(staged_directory, TEXT_MODEL_DIRECTORY)
    if recipe.settings.language_model:
        digests |= compute_digests(recipe.model_directory, LANGUAGE_MODEL_DIRECTORY)
    stored = InferenceConfig(
        search=config,
        calibration=calibration,
        is_cascade=bool(text_recipe),
        is_untuned=is_untuned,
        digests=digests,
    )
    write_versioned_json(staged_directory / DECODE_FILE, stored)


def _is_untuned(recipe: Recipe) -> bool:
    return recipe.settings.has_baseline and json.loads(recipe.history_path.read_bytes())["best_epoch"] == 0


if __name__ == "__main__":
    run_stage(main)
