"""The batches of each optimizer step."""

import math
from array import array
from collections.abc import Iterator
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxrepro.datasets.bucketing import build_epoch_batches, build_length_buckets
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import TrainingDataset, ViewIndex, get_durations, get_epoch_views
from voxrepro.nn.core.cuda_graphs import uses_cuda_graphs
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.model import LengthStats
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.training.config import TrainConfig
from voxrepro.training.distributed import DistributedContext
from voxrepro.training.shapes import BatchShape, ShapePlan

_PLANNED_BATCH_COUNT = 10_000  # the approximate size of the sample from which static shapes are planned
_MAX_PLANNED_EPOCH_COUNT = 50


class Batch(NamedTuple):
    """A padded training batch. With static shapes it ends in padding entries, which have an empty target and no id."""

    inputs: Padded
    targets: Padded
    ids: list[str]


class StepBatches(NamedTuple):
    """This process's batches for one optimizer step, with the step's totals over all processes."""

    batches: list[Batch]
    token_count: int
    utterance_count: int
    audio_seconds: float


class TrainingData:
    """A training set with tokenized targets, which it buckets, shuffles, and shards over the processes."""

    def __init__(
        self,
        dataset: TrainingDataset,
        tokenizer: Tokenizer,
        config: TrainConfig,
        seed: int,
        keep_clean: bool,
        context: DistributedContext,
    ) -> None:
        self._dataset = dataset
        self._config = config
        self.seed = seed
        self._keep_clean = keep_clean
        self._context = context
        # The targets are concatenated in one array, since a language model has millions of them.
        self._tokens = array("i")
        self._target_offsets = array("q", [0])
        for utterance in dataset.utterances:
            self._tokens.extend(tokenizer.encode_target(utterance) or [])
            self._target_offsets.append(len(self._tokens))
        self._durations = get_durations(dataset)
        self._batches_per_step = config.accumulate * context.world_size
        self.batch_seconds = min(config.batch_seconds, sum(self._durations) / config.min_batches)
        max_target_length = int(np.diff(self._target_offsets).max())
        p99_seconds = float(np.percentile([utterance.seconds for utterance in dataset.utterances], 99))
        self.length_stats = LengthStats(target=max_target_length, seconds=round(p99_seconds, 2))
        batch_count = len(build_length_buckets(self._durations, self.batch_seconds))
        self.steps_per_epoch = math.ceil(batch_count / self._batches_per_step)
        self.loader = BatchLoader(dataset, context.device, config.workers)
        self.shape_plan = self._plan_shapes() if uses_cuda_graphs(context.device) else None

    def iterate_steps(self, epoch: int, first_step: int = 0) -> Iterator[StepBatches]:
        """Yield the steps of `epoch` from `first_step` on. Both count from 0, and `first_step` within the epoch."""
        views = get_epoch_views(epoch, self._keep_clean)
        buckets = build_epoch_batches(self._durations, self.batch_seconds, self.seed, epoch)
        batch_views = [[(index, view) for view in views for index in bucket] for bucket in buckets]
        steps = list(batched(batch_views, self._batches_per_step))[first_step:]
        shards = [self._context.shard_items(step) for step in steps]
        batches = map(self._pad_batch, self._load_batches(list(chain.from_iterable(shards))))
        for step, shard in zip(steps, shards, strict=True):
            indices = [index for index, _ in chain.from_iterable(step)]
            token_count = sum(self._target_offsets[index + 1] - self._target_offsets[index] for index in indices)
            audio_seconds = sum(self._dataset.utterances[index].seconds for index in indices)
            yield StepBatches(list(islice(batches, len(shard))), token_count, len(indices), audio_seconds)

    def sample_inputs(self, count: int) -> Iterator[Padded]:
        """Yield the inputs of about `count` evenly spaced utterances, augmented as in the first epoch."""
        view = get_epoch_views(0, self._keep_clean)[-1]
        indices = range(0, len(self._durations), max(len(self._durations) // count, 1))
        buckets = build_length_buckets([self._durations[index] for index in indices], self.batch_seconds)
        batch_views = [[(indices[position], view) for position in bucket] for bucket in buckets]
        return (batch.inputs for batch in self._load_batches(batch_views))

    def _load_batches(self, batch_views: list[list[ViewIndex]]) -> Iterator[Batch]:
        for view_indices, inputs in zip(batch_views, self.loader.load_batches(batch_views), strict=True):
            indices = [index for index, _ in view_indices]
            targets = pad_sequences([self._get_target(index) for index in indices])
            ids = [self._dataset.utterances[index].id for index in indices]
            yield Batch(inputs, targets.to(self._context.device), ids)

    def _get_target(self, index: int) -> Tensor:
        return torch.tensor(self._tokens[self._target_offsets[index] : self._target_offsets[index + 1]])

    def _plan_shapes(self) -> ShapePlan:
        """Return a plan that is independent of `epochs`, so that an extended run draws the same dropout masks."""
        batches_per_epoch = self.steps_per_epoch * self._batches_per_step
        epoch_count = min(_MAX_PLANNED_EPOCH_COUNT, math.ceil(_PLANNED_BATCH_COUNT / batches_per_epoch))
        view_count = len(get_epoch_views(0, self._keep_clean))
        lengths = np.stack([self._dataset.get_max_lengths(), np.diff(self._target_offsets)], axis=1)
        sizes = [
            (view_count * len(bucket), *lengths[bucket].max(axis=0))
            for epoch in range(epoch_count)
            for bucket in build_epoch_batches(self._durations, self.batch_seconds, self.seed, epoch)
        ]
        return ShapePlan(np.array(sizes), batches_per_epoch // self._context.world_size)

    def _pad_batch(self, batch: Batch) -> Batch:
        if not self.shape_plan:
            return batch
        batch_size, input_length = batch.inputs.data.shape[:2]
        shape = self.shape_plan.select_shape(BatchShape(batch_size, input_length, batch.targets.data.shape[1]))
        # A padding entry has an input of length 1 and a target of length 0.
        inputs = batch.inputs.pad_to_shape(shape.batch_size, shape.input_length, 1)
        targets = batch.targets.pad_to_shape(shape.batch_size, shape.target_length, 0)
        return Batch(inputs, targets, batch.ids)
