"""Feature extraction: a frontend's frozen blocks run over a split once, instead of in every epoch."""

import logging
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from voxrepro.config.base import Config
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.datasets.bucketing import build_length_buckets
from voxrepro.datasets.feature_cache import write_feature_cache
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import UtteranceDataset, ViewIndex, get_durations
from voxrepro.nn.core.device import Precision, enable_autocast, report_out_of_memory, resolve_dtype, select_device
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.utils.journal import resume_jobs
from voxrepro.utils.progress import ProgressCallback, ignore_progress
from voxrepro.utils.terminal import open_progress_bar

log = logging.getLogger(__name__)

# Speed perturbation undoes the sorting by length, so a job loads several batches together and buckets them again.
_BATCHES_PER_JOB = 10
_OUT_OF_MEMORY_REMEDY = "Lower features.batch_seconds"


class FeaturesConfig(Config):
    """The `features` section of a recipe's settings."""

    condition: bool = True  # remove each recording's DC offset, trim its silence and normalize its level
    cache: bool = False
    views: PositiveInt | None = None  # how many augmented views of each training utterance to cache
    batch_seconds: PositiveFloat = 30
    precision: Precision = "auto"

    @model_validator(mode="after")
    def _validate_views(self) -> Self:
        if self.cache != (self.views is not None):
            raise ValueError("views must be a positive integer if cache is true, and null if cache is false")
        return self


def cache_features(
    frontend: Frontend,
    dataset: UtteranceDataset,
    views: Sequence[int],
    config: FeaturesConfig,
    stem: Path,
    journal_path: Path,
) -> None:
    """Write the features of each of `views` of every utterance to the cache files at `stem`."""
    start_time = time.monotonic()
    with open_progress_bar() as progress:
        features = extract_features(frontend, dataset, views, config, journal_path, progress)
        write_feature_cache(stem, len(dataset.utterances), max(views) + 1, features)
    audio_seconds = len(views) * sum(utterance.seconds for utterance in dataset.utterances)
    log.info("%s: %d view(s), %.0f audio s/s", stem.name, len(views), audio_seconds / (time.monotonic() - start_time))


def extract_features(
    frontend: Frontend,
    dataset: UtteranceDataset,
    views: Sequence[int],
    config: FeaturesConfig,
    journal_path: Path,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[tuple[ViewIndex, Tensor]]:
    """Yield the float16 features (frames, feature_dim) of each of `views` of each utterance.

    Completed jobs are appended to the journal at `journal_path`, from which an interrupted extraction resumes.
    """
    buckets = build_length_buckets(get_durations(dataset), _BATCHES_PER_JOB * config.batch_seconds)
    jobs = [[(index, view) for index in bucket] for view in views for bucket in buckets]
    records = resume_jobs(journal_path, jobs, partial(_run_jobs, frontend, dataset, config))
    for completed_count, (job, record) in enumerate(zip(jobs, records, strict=True), start=1):
        features = safetensors.torch.load(record)
        for position, view_index in enumerate(job):
            yield view_index, features[str(position)]
        progress("Computing features", completed_count, len(jobs))


def _run_jobs(
    frontend: Frontend, dataset: UtteranceDataset, config: FeaturesConfig, jobs: Sequence[list[ViewIndex]]
) -> Iterator[bytes]:
    """Yield each job's features as safetensors bytes, keyed by their position in the job."""
    device = select_device()
    dtype = resolve_dtype(device, config.precision)
    frontend.to(device)
    for inputs in BatchLoader(dataset, device).load_batches(jobs):
        waveforms = inputs.unpad_sequences()
        durations = [len(waveform) / SAMPLE_RATE for waveform in waveforms]
        job_features: dict[str, Tensor] = {}
        for positions in build_length_buckets(durations, config.batch_seconds):
            with torch.no_grad(), enable_autocast(device, dtype), report_out_of_memory(_OUT_OF_MEMORY_REMEDY):
                features = frontend.run_frozen_blocks(pad_sequences([waveforms[position] for position in positions]))
            for position, frames in zip(positions, features.unpad_sequences(), strict=True):
                job_features[str(position)] = frames.to("cpu", torch.float16, copy=True).contiguous()
        yield safetensors.torch.save(job_features)
