"""Construction of a recipe's datasets from its corpora and settings."""

from pathlib import Path

from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.prepared_corpus import PreparedCorpus, RecipeData
from voxrepro.datasets.augmentation import AudioClipSampler, AugmentConfig, WaveformAugmenter
from voxrepro.datasets.feature_cache import CachedFeatureDataset
from voxrepro.datasets.utterances import AudioDataset, TextDataset, TrainingDataset
from voxrepro.nn.frontends.frontend import Frontend


def build_audio_dataset(
    data: RecipeData, split: str, config: AugmentConfig, seed: int, conditioner: WaveformConditioner | None = None
) -> AudioDataset:
    noise_sampler = load_clip_sampler(data.noise if config.noise else None)
    room_sampler = load_clip_sampler(data.rooms if config.reverb else None)
    augmenter = WaveformAugmenter(config, noise_sampler, room_sampler)
    return AudioDataset(data.load_utterances(split), data.corpus.audio_directory, augmenter, seed, conditioner)


def build_training_dataset(
    data: RecipeData, split: str, config: AugmentConfig, seed: int, frontend: Frontend, cache_directory: Path | None
) -> TrainingDataset:
    """Return the split as text, as the features in `cache_directory`, or as audio."""
    if frontend.takes_text:
        return TextDataset(data.load_utterances(split), frontend.tokenize_text)
    if cache_directory:
        return CachedFeatureDataset(cache_directory / split, data.load_utterances(split))
    return build_audio_dataset(data, split, config, seed, frontend.spec.conditioner)


def load_clip_sampler(corpus: PreparedCorpus | None) -> AudioClipSampler:
    """Return a sampler of noise clips or room impulse responses, which is empty if `corpus` is None."""
    if not corpus:
        return AudioClipSampler([], Path())
    return AudioClipSampler(corpus.read_split("train"), corpus.audio_directory)
