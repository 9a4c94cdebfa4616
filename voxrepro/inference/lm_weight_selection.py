"""Selecting the language model's weight on the validation split."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from voxrepro.config.model_files import LANGUAGE_MODEL_DIRECTORY
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.datasets.utterances import UtteranceDataset
from voxrepro.inference.batch_mapping import map_dataset
from voxrepro.inference.beam_search import BeamSearch
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.split_decoding import build_dataset
from voxrepro.nn.core.device import disable_tf32
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.language_model import LanguageModel
from voxrepro.nn.language_model_io import load_language_model
from voxrepro.nn.model_io import ModelBundle
from voxrepro.runtime.results import Hypothesis
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.task import ScoringPair, Task

log = logging.getLogger(__name__)


def select_lm_weight(model_directory: Path, config: DecodeConfig, data: RecipeData) -> DecodeConfig:
    """Return `config` with the best of its `lm_weight_candidates` as `lm_weight`. A tie selects the lowest weight."""
    recognizer = Recognizer.load_directory(model_directory, config)
    language_model = load_language_model(model_directory / LANGUAGE_MODEL_DIRECTORY, recognizer.tokenizer)
    utterances = [utterance for utterance in data.load_utterances("valid") if not utterance.problem]
    task = create_task(data.config.target, data.corpus.facts, references=utterances)
    error_rates = compute_error_rates(recognizer, language_model, build_dataset(recognizer, data, utterances), task)
    lm_weight = min(sorted(error_rates), key=error_rates.__getitem__)
    summary = ", ".join(f"{error_rate:.2f} at {weight:g}" for weight, error_rate in error_rates.items())
    log.info("Selected lm_weight %g. The validation error rate is %s", lm_weight, summary)
    return config.model_copy(update={"lm_weight": lm_weight})


@torch.inference_mode()
@disable_tf32()
def compute_error_rates(
    recognizer: Recognizer, language_model: LanguageModel, dataset: UtteranceDataset, task: Task
) -> dict[float, float]:
    """Return the task's first metric, as an error rate, for each candidate weight. The searches share one encoding."""
    config = recognizer.config
    bundle = ModelBundle(recognizer.model, recognizer.tokenizer)
    language_model.to(recognizer.device)
    searches = {}
    for weight in config.lm_weight_candidates:
        scorer = config.model_copy(update={"lm_weight": weight}).build_search_scorer(bundle, language_model)
        searches[weight] = BeamSearch(scorer, config, recognizer.device)

    def search_batch(inputs: Padded, _: Sequence[Utterance]) -> list[tuple[list[Hypothesis], ...]]:
        encoded = recognizer.encode_inputs(inputs)
        max_lengths = bundle.model.compute_max_lengths(encoded, config.tokens_a_frame)
        return list(zip(*(search.find_hypotheses(encoded, max_lengths) for search in searches.values()), strict=True))

    nbest_lists = map_dataset(recognizer, dataset, search_batch, "Selecting lm_weight")
    pairs: dict[float, list[ScoringPair]] = {weight: [] for weight in searches}
    for utterance, utterance_lists in zip(dataset.utterances, nbest_lists, strict=True):
        for weight, [hypothesis] in zip(searches, utterance_lists, strict=True):
            pairs[weight].append((utterance, bundle.tokenizer.decode_tokens(hypothesis.tokens, utterance.text)))
    metric = task.headline_metrics[0]
    return {weight: task.get_error_rate(metric, task.compute_metrics(pairs[weight])[metric]) for weight in pairs}
