"""Validation: the loss, and the task's scores under greedy search. It is sharded over the processes."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import Protocol

import torch
from torch import Tensor

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import ModelOutput, Semantics
from voxrepro.datasets.bucketing import build_length_buckets
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import UtteranceDataset, get_durations
from voxrepro.nn.core.device import get_batch_scale
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.scoring.task import ScoringPair, Task
from voxrepro.search.greedy_search import run_greedy_search
from voxrepro.search.scorers import build_scorer
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.training.config import TrainConfig
from voxrepro.training.distributed import DistributedContext
from voxrepro.utils.progress import ProgressCallback, ignore_progress

_TOKENS_PER_FRAME = 0.1  # added to the maximum length, for an utterance that is longer than any in training
_EXAMPLE_COUNT = 3
_MAX_EXAMPLE_LENGTH = 100  # in characters
_GPU_BATCH_SECONDS = 40  # for each 8 GiB of GPU memory
_MAX_LOG_PERPLEXITY = 100  # so that the perplexity of a diverged model does not overflow


class Validator(Protocol):
    """The evaluation of a model on the validation set, which the trainer runs after each epoch."""

    examples: list[str]  # a few hypotheses of the latest validation, with their references

    def run_validation(
        self, config: TrainConfig, context: DistributedContext, progress: ProgressCallback = ignore_progress
    ) -> dict[str, float]:
        """Return the scores, and the mean loss per token under the key "loss"."""

    def get_error_rate(self, name: str, score: float) -> float:
        """Return the value `score` of the metric `name` on a scale where lower is better."""


@dataclass
class _BatchedValidator:
    examples: list[str] = field(default_factory=list, init=False)
    _loader: BatchLoader | None = field(default=None, init=False)

    def _load_batches(
        self,
        dataset: UtteranceDataset,
        config: TrainConfig,
        context: DistributedContext,
        progress: ProgressCallback,
        max_batch_size: int | None = None,
    ) -> Iterator[tuple[list[Utterance], Padded]]:
        """Yield the utterances and the clean inputs of each batch of this process's shard."""
        if self._loader is None:
            self._loader = BatchLoader(dataset, context.device, config.workers)
        batch_seconds = config.batch_seconds
        if context.device.type == "cuda":  # no activations are stored, and small batches would leave the GPU idle
            batch_seconds = max(batch_seconds, _GPU_BATCH_SECONDS * get_batch_scale(context.device))
        buckets = build_length_buckets(get_durations(dataset), batch_seconds)
        if max_batch_size:
            batch_size = int(max_batch_size * get_batch_scale(context.device))
            buckets = [list(part) for bucket in buckets for part in batched(bucket, batch_size)]
        shard = context.shard_items(buckets)
        batches = self._loader.load_clean_batches(shard)
        for completed_count, (bucket, inputs) in enumerate(zip(shard, batches, strict=True), start=1):
            yield [dataset.utterances[index] for index in bucket], inputs
            progress("Validating", completed_count, len(shard))


@dataclass
class RecognitionValidator(_BatchedValidator):
    """A validator that scores greedy hypotheses. The decoder and the CTC head are weighted as in the training loss."""

    bundle: ModelBundle
    dataset: UtteranceDataset
    task: Task

    @torch.no_grad()
    def run_validation(
        self, config: TrainConfig, context: DistributedContext, progress: ProgressCallback = ignore_progress
    ) -> dict[str, float]:
        model, tokenizer = self.bundle
        scorer = build_scorer(model.eval(), tokenizer, model.ctc_weight)
        pairs: list[ScoringPair] = []
        totals = torch.zeros(2, dtype=torch.float64)
        max_batch_size = model.frontend.network.max_batch_size
        for utterances, inputs in self._load_batches(self.dataset, config, context, progress, max_batch_size):
            encoded = model.encode_inputs(inputs)
            hypotheses = run_greedy_search(scorer, encoded, model.compute_max_lengths(encoded, _TOKENS_PER_FRAME))
            for utterance, tokens in zip(utterances, hypotheses, strict=True):
                pairs.append((utterance, tokenizer.decode_tokens(tokens, utterance.text)))
            batch_indices, targets = _encode_known_targets(utterances, tokenizer)
            if batch_indices:
                lengths = encoded.lengths[batch_indices]
                selected = Padded(encoded.data[batch_indices, : int(lengths.max())], lengths)
                totals += _sum_finite_losses(model.compute_losses(selected, targets.to(context.device)), targets)
        pairs = [pair for shard in context.all_gather_objects(pairs) for pair in shard]
        self.examples = [
            f"reference: {_format_output(self.task.get_reference(utterance))}  hypothesis: {_format_output(output)}"
            for utterance, output in pairs[len(pairs) // (2 * _EXAMPLE_COUNT) :: math.ceil(len(pairs) / _EXAMPLE_COUNT)]
        ]
        scores = self.task.compute_metrics(pairs)
        return {"loss": _reduce_mean_loss(totals, context)} | {
            name: scores[name] for name in self.task.headline_metrics
        }

    def get_error_rate(self, name: str, score: float) -> float:
        return self.task.get_error_rate(name, score)


@dataclass
class PerplexityValidator(_BatchedValidator):
    """A validator that computes a language model's perplexity per token."""

    model: TrainableModel
    tokenizer: Tokenizer
    dataset: UtteranceDataset

    @torch.no_grad()
    def run_validation(
        self, config: TrainConfig, context: DistributedContext, progress: ProgressCallback = ignore_progress
    ) -> dict[str, float]:
        totals = torch.zeros(2, dtype=torch.float64)
        for utterances, inputs in self._load_batches(self.dataset, config, context, progress):
            batch_indices, targets = _encode_known_targets(utterances, self.tokenizer)
            if batch_indices:
                totals += _sum_finite_losses(self.model.eval()(inputs, targets.to(context.device)), targets)
        loss = _reduce_mean_loss(totals, context)
        return {"loss": loss, "perplexity": math.exp(min(loss, _MAX_LOG_PERPLEXITY))}

    def get_error_rate(self, name: str, score: float) -> float:
        return math.log(score)


def _format_output(output: ModelOutput | None) -> str:
    if isinstance(output, Semantics):
        output = " ".join([output.intent, *(entity.format_annotation() for entity in output.entities)])
    return repr(textwrap.shorten(output or "", _MAX_EXAMPLE_LENGTH, placeholder="…"))


def _encode_known_targets(utterances: list[Utterance], tokenizer: Tokenizer) -> tuple[list[int], Padded]:
    """Return the indices and targets of the utterances that can be encoded. A label unseen in training has no loss."""
    targets = [tokenizer.encode_target(utterance) for utterance in utterances]
    indices = [index for index, target in enumerate(targets) if target]
    return indices, pad_sequences([torch.tensor(targets[index]) for index in indices] or [torch.empty(0)])


def _sum_finite_losses(losses: Tensor, targets: Padded) -> Tensor:
    """Return (2,): the summed loss and the token count, without the targets that are too long for CTC."""
    losses = losses.cpu().double()
    is_finite = losses.isfinite()
    return torch.stack([losses[is_finite].sum(), targets.lengths[is_finite].sum()])


def _reduce_mean_loss(totals: Tensor, context: DistributedContext) -> float:
    """Return the loss per token over all processes, from this one's summed loss and token count (2,)."""
    loss_sum, token_count = context.all_reduce_tensor(totals)
    return float(loss_sum / token_count.clamp(min=1))
