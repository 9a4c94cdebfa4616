"""Train a recipe's model, or resume the same run if it was stopped."""

import json
import logging
from dataclasses import replace
from functools import partial

import torch

from voxrepro.datasets.augmentation import AugmentConfig
from voxrepro.datasets.factory import build_audio_dataset, build_training_dataset
from voxrepro.datasets.feature_extraction import FeaturesConfig
from voxrepro.datasets.utterances import AudioDataset, TrainingDataset
from voxrepro.nn.decoders.transformer import TransformerDecoder
from voxrepro.nn.fine_tuning import PretrainedCheckpoint, build_pretrained_model
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle, load_model, save_model
from voxrepro.scoring.baseline import score_baseline
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.task import Task
from voxrepro.tokenizer import load_tokenizer
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.training.audit_signals import AuditSignals
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import TrainingData
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.job import Baseline, TrainingJob, run_in_every_process, run_training_job
from voxrepro.training.lora import add_adapters, merge_adapters
from voxrepro.training.validation import RecognitionValidator
from voxrepro.training.weight_transfer import transfer_model_weights
from voxrepro.training.whisper_decoder import init_from_whisper
from voxrepro.utils.resume_state import discard_completed_directories
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.train")

_WARM_START_REMEDY = (
    "To train on from its weights instead, press Ctrl-C, undo the change of epochs, and run:\n"
    "  voxrepro restore {name} && voxrepro add {name}_more --like {name} --from models/{name}\n"
    "  dvc exp run {name}_more -S params/{preset}/{name}_more.yaml:train.epochs={{added_count}}"
)


def main(recipe: Recipe, run: StageRun) -> None:
    config = recipe.get_section("train", TrainConfig)
    discard_completed_directories(run.resume_directory.parent)  # DVC has recorded the features, which are large
    run_in_every_process(config, run.module_arguments, partial(_train_model, recipe, run, config))


def _train_model(recipe: Recipe, run: StageRun, config: TrainConfig, context: DistributedContext) -> None:
    tokenizer = load_tokenizer(recipe.tokenizer_directory)
    frontend = Frontend.load_directory(recipe.frontend_directory)
    augment = recipe.get_section("augment", AugmentConfig)
    features = recipe.get_section("features", FeaturesConfig)
    cache_directory = recipe.features_directory if features.cache else None
    train_dataset, valid_dataset = (
        build_training_dataset(recipe.data, split, augment, recipe.seed, frontend, cache_directory)
        for split in ("train", "valid")
    )
    if recipe.needs_transcripts:
        train_dataset = _add_transcripts(train_dataset, json.loads(recipe.transcripts_path.read_bytes()))
    data = TrainingData(train_dataset, tokenizer, config, recipe.seed, augment.keep_clean, context)
    torch.manual_seed(recipe.seed)
    bundle = ModelBundle(model := _build_model(recipe, frontend, tokenizer, data.length_stats), tokenizer)
    _load_start_weights(recipe, bundle)
    if config.lora:
        add_adapters(model, config.lora)

    task = create_task(recipe.data.config.target, recipe.corpus.facts, references=valid_dataset.utterances)
    config = config.model_copy(update={"metric": task.select_metric(config.metric)})
    validator = RecognitionValidator(bundle, valid_dataset, task)
    history_path = run.get_staged_path(recipe.history_path)
    remedy = _WARM_START_REMEDY.format(name=recipe.name, preset=recipe.entry.preset)
    job = TrainingJob(model, data, validator, config, history_path, recipe.curves_directory, warm_start_remedy=remedy)
    signals = None if frontend.takes_text else AuditSignals()  # the audit of text has models of its own
    job = job._replace(baseline=_load_baseline(recipe, bundle, task), audit_signals=signals)
    kept_epochs = run_training_job(job, run, context)
    if context.is_main_process:
        if config.lora:
            merge_adapters(model)
        if kept_epochs == [0]:
            bundle = _get_checkpoint(recipe).load_fallback_model(tokenizer.language)
        save_model(run.get_staged_path(recipe.model_directory), bundle)
        if signals:
            if kept_epochs == [0]:  # the untuned model has memorized nothing, so the audit takes it as it is
                signals.early_weights = {}
            signals.save_directory(run.get_staged_path(recipe.audit_signals_directory), features.views or config.epochs)


def _add_transcripts(dataset: TrainingDataset, texts: dict[str, str]) -> TrainingDataset:
    """Return `dataset` with `texts` by id, and without the utterances that still have none."""
    assert isinstance(dataset, AudioDataset)
    utterances = [replace(utterance, text=texts.get(utterance.id, utterance.text)) for utterance in dataset.utterances]
    return replace(dataset, utterances=[utterance for utterance in utterances if utterance.text])


def _get_checkpoint(recipe: Recipe) -> PretrainedCheckpoint:
    return PretrainedCheckpoint(recipe.settings.frontend["model"], recipe.workspace.main_root)


def _build_model(recipe: Recipe, frontend: Frontend, tokenizer: Tokenizer, length_stats: LengthStats) -> SpeechModel:
    config = recipe.get_section("model", ModelConfig)
    if recipe.settings.starts_from_recognizer:
        return build_pretrained_model(_get_checkpoint(recipe), config, frontend, tokenizer.base_tokenizer, length_stats)
    model = SpeechModel(config, frontend, len(tokenizer), length_stats)
    if isinstance(model.decoder, TransformerDecoder) and model.decoder.config.pretrained:
        init_from_whisper(model.decoder, tokenizer, *_get_checkpoint(recipe))
    return model


def _load_baseline(recipe: Recipe, bundle: ModelBundle, task: Task) -> Baseline | None:
    if not recipe.settings.has_baseline:
        return None
    scores = score_baseline(recipe.data, "valid", recipe.get_baseline_path("valid"))
    conditioner = bundle.model.frontend.spec.conditioner
    dataset = build_audio_dataset(recipe.data, "valid", AugmentConfig(), recipe.seed, conditioner)
    return Baseline(scores, RecognitionValidator(bundle, dataset, task)) if scores else None


def _load_start_weights(recipe: Recipe, bundle: ModelBundle) -> None:
    if start := recipe.settings.start:
        source = load_model(start.resolve_directory(recipe.workspace.main_root, recipe.name))
        token_count = transfer_model_weights(bundle, source, start.model)
        if source.model.frontend.spec.conditioner != bundle.model.frontend.spec.conditioner:
            bundle.model.has_statistics = False  # the source's feature statistics are of another input level
        log.info("Starting from %s, which has %d of the %d tokens", start.model, token_count, len(bundle.tokenizer))


if __name__ == "__main__":
    run_stage(main)
