"""Waveform augmentation: speed perturbation, reverberation, additive noise, and dropped frequency bands and chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from numpy.random import Generator
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from voxrepro.config.base import Config, Probability, Range
from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform, resample_waveform
from voxrepro.data.manifest import Utterance
from voxrepro.data.signal_processing import add_noise, apply_reverb, remove_bands

_MIN_NOISE_SECONDS = 0.01  # an excerpt with no samples cannot be read
_MAX_CACHED_SECONDS = 1000  # of a sampler's clips, which is 64 MB in each loader process


class AudioClipSampler:
    """A random sampler of noise clips or room impulse responses. The first clips that it reads stay in memory."""

    def __init__(self, clips: Sequence[Utterance], audio_directory: Path) -> None:
        self._clips = clips
        self._audio_directory = audio_directory
        self._cached_waveforms: dict[tuple[int, str | None], Waveform] = {}  # by clip index and file stamp
        self._cached_seconds = 0.0

    def sample_clip(self, rng: Generator, seconds: float = MAX_SECONDS) -> Waveform:
        """Return a random clip, randomly cropped to `seconds` if it is longer."""
        index = int(rng.integers(len(self._clips)))
        clip = self._clips[index]
        waveform = self._load_cached_waveform(index)
        if clip.seconds <= seconds:
            return clip.read_waveform(self._audio_directory, seconds + 1) if waveform is None else waveform.copy()
        offset = rng.uniform(0, clip.seconds - seconds)
        if waveform is None:
            return clip.read_excerpt(self._audio_directory, offset, seconds)
        return waveform[round(offset * SAMPLE_RATE) : round((offset + seconds) * SAMPLE_RATE)].copy()

    def _load_cached_waveform(self, index: int) -> Waveform | None:
        """Return the whole clip, or None if the cache is full or the clip's slices would differ from its excerpts."""
        clip = self._clips[index]
        is_sliceable = clip.sketch == () and not clip.start  # a resampled excerpt has other samples at its edges
        has_capacity = self._cached_seconds + clip.seconds <= _MAX_CACHED_SECONDS
        key = (index, clip.read_file_stamp(self._audio_directory))
        if key not in self._cached_waveforms and is_sliceable and has_capacity:
            self._cached_waveforms[key] = clip.read_waveform(self._audio_directory, clip.seconds + 1)
            self._cached_seconds += clip.seconds
        return self._cached_waveforms.get(key)


class NoiseConfig(Config):
    """Additive noise, at a signal-to-noise ratio drawn uniformly from `snr_db`."""

    snr_db: Range[float]

    def augment_waveform(self, waveform: Waveform, rng: Generator, noise_sampler: AudioClipSampler) -> Waveform:
        noise = noise_sampler.sample_clip(rng, max(len(waveform) / SAMPLE_RATE, _MIN_NOISE_SECONDS))
        return add_noise(waveform, noise, rng.uniform(*self.snr_db))


class SpeedConfig(Config):
    """Speed perturbation by resampling, at a speed drawn from `percent`."""

    percent: tuple[Annotated[int, Field(ge=50, le=200)], ...] = Field(min_length=1)

    def augment_waveform(self, waveform: Waveform, rng: Generator) -> Waveform:
        """Return the resampled waveform, or the original if the result would exceed `MAX_SECONDS`."""
        resampled = resample_waveform(waveform, SAMPLE_RATE * int(rng.choice(self.percent)) / 100)
        return resampled if len(resampled) <= MAX_SECONDS * SAMPLE_RATE else waveform


class DropChunksConfig(Config):
    """Time dropout: `count` random chunks, each `samples` long, are set to zero."""

    count: Range[NonNegativeInt]
    samples: Range[PositiveInt] = (1000, 2000)

    def augment_waveform(self, waveform: Waveform, rng: Generator) -> Waveform:
        """Return a copy with the chunks zeroed. Together they cover at most a quarter of the waveform."""
        waveform = waveform.copy()
        chunk_count = rng.integers(*self.count, endpoint=True)
        for _ in range(chunk_count):
            length = min(rng.integers(*self.samples, endpoint=True), len(waveform) // (4 * chunk_count))
            start = rng.integers(len(waveform) - length, endpoint=True)
            waveform[start : start + length] = 0
        return waveform


class DropBandsConfig(Config):
    """Frequency dropout: `count` random bands are removed by notch filters."""

    count: Range[NonNegativeInt] = (1, 3)
    width: Probability = 0.05  # of each band, as a fraction of the Nyquist frequency

    def augment_waveform(self, waveform: Waveform, rng: Generator) -> Waveform:
        nyquist_frequency = SAMPLE_RATE / 2
        band_count = rng.integers(*self.count, endpoint=True)
        lower_edges = rng.uniform(0, nyquist_frequency * (1 - self.width), band_count)
        return remove_bands(waveform, [(edge, edge + nyquist_frequency * self.width) for edge in lower_edges])


class AugmentConfig(Config):
    """The `augment` section of a recipe's settings."""

    speed: SpeedConfig | None = None
    reverb: bool = False
    noise: NoiseConfig | None = None
    drop_bands: DropBandsConfig | None = None
    drop_chunks: DropChunksConfig | None = None
    at_once: Range[NonNegativeInt] | None = None  # how many to apply, in random order; None is all, in the order above
    keep_clean: bool = False  # each batch also contains the clean view of its utterances

    @model_validator(mode="after")
    def _validate_at_once(self) -> Self:
        enabled_count = sum(map(bool, [self.speed, self.reverb, self.noise, self.drop_bands, self.drop_chunks]))
        if self.at_once and self.at_once[1] > enabled_count:
            raise ValueError(
                f"the maximum of at_once is {self.at_once[1]}, but only {enabled_count} augmentations are enabled. "
                "Lower it, or enable more"
            )
        return self


@dataclass(frozen=True)
class WaveformAugmenter:
    """A callable that applies the augmentations enabled in `config` to one waveform."""

    config: AugmentConfig
    noise_sampler: AudioClipSampler
    room_sampler: AudioClipSampler

    def __call__(self, waveform: Waveform, rng: Generator) -> Waveform:
        transforms = self._list_transforms()
        if self.config.at_once:
            transform_count = rng.integers(*self.config.at_once, endpoint=True)
            transforms = [transforms[index] for index in rng.permutation(len(transforms))[:transform_count]]
        for transform in transforms:
            waveform = transform(waveform, rng)
        return waveform

    def _list_transforms(self) -> list[Callable[[Waveform, Generator], Waveform]]:
        config = self.config
        transforms = [
            config.speed.augment_waveform if config.speed else None,
            self._apply_reverb if config.reverb else None,
            partial(config.noise.augment_waveform, noise_sampler=self.noise_sampler) if config.noise else None,
            config.drop_bands.augment_waveform if config.drop_bands else None,
            config.drop_chunks.augment_waveform if config.drop_chunks else None,
        ]
        return [transform for transform in transforms if transform]

    def _apply_reverb(self, waveform: Waveform, rng: Generator) -> Waveform:
        return apply_reverb(waveform, self.room_sampler.sample_clip(rng))
