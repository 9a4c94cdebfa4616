"""Train a language model on a recipe's training targets, and on any sentences of its corpus without recordings."""

from functools import partial

import torch

from voxrepro.data.manifest import Utterance
from voxrepro.datasets.utterances import TargetOnlyDataset
from voxrepro.nn.language_model import LanguageModel
from voxrepro.nn.language_model_io import save_language_model
from voxrepro.tokenizer import load_tokenizer
from voxrepro.training.config import LanguageModelSettings
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.job import TrainingJob, run_in_every_process, run_training_job
from voxrepro.training.validation import PerplexityValidator
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    settings = recipe.get_section("language_model", LanguageModelSettings)
    run_in_every_process(settings.train, run.module_arguments, partial(_train_model, recipe, run, settings))


def _train_model(recipe: Recipe, run: StageRun, settings: LanguageModelSettings, context: DistributedContext) -> None:
    tokenizer = load_tokenizer(recipe.tokenizer_directory)
    utterances = recipe.data.load_utterances("train")
    sentences = (Utterance("lm_text", text=text) for text in recipe.data.load_lm_texts())
    utterances += filter(tokenizer.encode_target, sentences)  # a CTC alphabet can lack their characters
    data = TrainingData(TargetOnlyDataset(utterances), tokenizer, settings.train, recipe.seed, False, context)
    torch.manual_seed(recipe.seed)
    model = LanguageModel(settings.network, len(tokenizer))
    validator = PerplexityValidator(model, tokenizer, TargetOnlyDataset(recipe.data.load_utterances("valid")))
    history_path = run.get_staged_path(recipe.language_history_path)
    job = TrainingJob(model, data, validator, settings.train, history_path, section="language_model.train")
    run_training_job(job, run, context)
    if context.is_main_process:
        save_language_model(run.get_staged_path(recipe.language_model_directory), model, tokenizer)


if __name__ == "__main__":
    run_stage(main)
