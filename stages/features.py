"""Create the frontend and, if the recipe caches features, run its frozen part over training and validation."""

import torch

from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.datasets.augmentation import AugmentConfig
from voxrepro.datasets.factory import build_audio_dataset
from voxrepro.datasets.feature_extraction import FeaturesConfig, cache_features
from voxrepro.datasets.utterances import CLEAN_VIEW, get_epoch_views
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.frontends.factory import FrontendConfig, create_frontend
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.nn.frontends.weight_transfer import transfer_frontend_weights
from voxrepro.utils.errors import UserError
from voxrepro.utils.resume_state import track_completion
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage

_BANDWIDTH_CLIP_COUNT = 64  # from which a filterbank detects telephone speech


def main(recipe: Recipe, run: StageRun) -> None:
    tune_process()
    config = recipe.get_section("features", FeaturesConfig)
    frontend = _build_frontend(recipe)
    conditioner = WaveformConditioner() if config.condition and not frontend.takes_text else None
    frontend.spec = frontend.spec.model_copy(update={"conditioner": conditioner})
    # Training takes this copy, so the model has exactly the weights that computed its features.
    frontend.save_directory(run.get_staged_path(recipe.frontend_directory))
    if config.views:
        augment = recipe.get_section("augment", AugmentConfig)
        training_views = {view for epoch in range(config.views) for view in get_epoch_views(epoch, augment.keep_clean)}
        with track_completion(run.resume_directory):
            for split, views in (("valid", [CLEAN_VIEW]), ("train", sorted(training_views))):
                dataset = build_audio_dataset(recipe.data, split, augment, recipe.seed, conditioner)
                stem = run.get_staged_path(recipe.features_directory / split)
                cache_features(frontend, dataset, views, config, stem, run.resume_directory / split)


def _build_frontend(recipe: Recipe) -> Frontend:
    torch.manual_seed(recipe.seed)
    main_root = recipe.workspace.main_root
    takes_text = recipe.data.config.input == "text"
    utterances = recipe.data.load_utterances("train")
    clips = [] if takes_text else utterances[:: 1 + len(utterances) // _BANDWIDTH_CLIP_COUNT]
    waveforms = (torch.from_numpy(clip.read_waveform(recipe.corpus.audio_directory)) for clip in clips)
    texts = [utterance.text for utterance in utterances]
    frontend = create_frontend(recipe.get_section("frontend", FrontendConfig), main_root, texts, waveforms)
    if frontend.takes_text != takes_text:
        raise UserError(
            f"{recipe.path}: frontend.model is not for data.input: {recipe.data.config.input}. Correct one."
        )
    if start := recipe.settings.start:
        model_directory = start.resolve_directory(main_root, recipe.name)
        return transfer_frontend_weights(frontend, model_directory, recipe.settings.frontend.get("rate"))
    return frontend


if __name__ == "__main__":
    run_stage(main)
