"""The benchmark's cases, and the timing and operator counting that both runners share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.operators import OperatorTrace
from benchmarks.timing import measure_seconds
from benchmarks.versus import corpus
from voxrepro.config.base import read_yaml
from voxrepro.data.manifest import Utterance
from voxrepro.nn.core.device import select_device

DEVICE = select_device()
IS_GPU = DEVICE.type == "cuda"

_GPU_STEP_COUNT = 12

type Metrics = dict[str, float]


class Case(NamedTuple):
    """A workload: training a recipe's full preset, or beam search with it if `decode_batch_size` is set."""

    recipe: str
    cpu_step_count: int = 0  # the training steps that are timed on a CPU
    decode_batch_size: int = 0
    beam: int | None = None  # overrides the preset's decode.beam, for voxrepro only
    ctc_weight: float | None = None  # the same for decode.ctc_weight

    @property
    def is_decoding(self) -> bool:
        return self.decode_batch_size > 0

    @property
    def settings(self) -> Any:
        return read_yaml(Path(__file__).parents[2] / "params/full" / f"{self.recipe}.yaml")

    @property
    def utterances(self) -> list[Utterance]:
        """The synthetic corpus. The Conformer's is larger, since each of its batches has about 100 utterances."""
        utterance_count = 8000 if self.recipe == "swbd_conformer" else 2000
        return corpus.generate_utterances(self.settings["reference_corpus"], utterance_count)

    @property
    def frame_rate(self) -> int:
        """The encoder's output frames per second."""
        return 50 if self.recipe.startswith("timit") else 25

    def select_decode_batch(self) -> list[Utterance]:
        """Return the utterances nearest to the mean duration, which are a batch of the length-sorted corpus."""
        utterances = self.utterances
        mean_seconds = sum(utterance.seconds for utterance in utterances) / len(utterances)
        return sorted(utterances, key=lambda utterance: abs(utterance.seconds - mean_seconds))[: self.decode_batch_size]


CASES = {
    "train_slurp_nlu": Case("slurp_nlu", cpu_step_count=8),
    "train_slurp_direct": Case("slurp_direct", cpu_step_count=2),
    "train_slurp_hubert": Case("slurp_hubert", cpu_step_count=2),
    "train_timit_crdnn": Case("timit_crdnn", cpu_step_count=4),
    "train_swbd_crdnn": Case("swbd_crdnn", cpu_step_count=2),
    "train_swbd_conformer": Case("swbd_conformer", cpu_step_count=1),
    "train_timit_wav2vec2": Case("timit_wav2vec2", cpu_step_count=2),
    "decode_slurp_same_beam": Case("slurp_direct", decode_batch_size=16, beam=80),
    "decode_slurp_default": Case("slurp_direct", decode_batch_size=16),
    "decode_timit_crdnn": Case("timit_crdnn", decode_batch_size=8),
    "decode_timit_no_ctc": Case("timit_crdnn", decode_batch_size=8, ctc_weight=0),  # as the baseline searches
    "decode_swbd_crdnn": Case("swbd_crdnn", decode_batch_size=2, beam=80),
}


def estimate_epoch_seconds(
    step_sizes: Sequence[float], cpu_step_count: int, run_step: Callable[[int], object]
) -> float:
    """Return an epoch's duration, extrapolated from the steps at evenly spaced quantiles of the padded `step_sizes`.

    The warm-up on a GPU runs those same steps, so that the time includes no setup for a new shape. On a CPU it runs the
    largest of them, so that the time includes no growth of the heap, which happens once in a run.
    """
    sorted_indices = _sort_indices(step_sizes)
    step_count = _GPU_STEP_COUNT if IS_GPU else cpu_step_count
    timed_indices = [sorted_indices[(2 * n + 1) * len(step_sizes) // (2 * step_count)] for n in range(step_count)]
    warmup_indices = timed_indices if IS_GPU else timed_indices[-1:]
    for index in warmup_indices:
        run_step(index)
    seconds = measure_seconds(lambda: list(map(run_step, timed_indices)))
    return seconds * sum(step_sizes) / sum(step_sizes[index] for index in timed_indices)


def get_median_index(values: Sequence[float]) -> int:
    return _sort_indices(values)[len(values) // 2]


def count_operators(function: Callable[[], object], device_tensors: list[Tensor], step_count: int = 1) -> Metrics:
    """Return the operators and host synchronizations per step, for a `function` that runs `step_count` steps.

    oneDNN is disabled, so that an LSTM dispatches operators for each frame, as it launches kernels for each on a GPU.
    """
    with torch.backends.mkldnn.flags(enabled=False), OperatorTrace(device_tensors) as trace:
        function()
    return {
        "operators_a_step": len(trace.operators) / step_count,
        "synchronizations_a_step": len(trace.synchronizations) / step_count,
    }


def _sort_indices(values: Sequence[float]) -> list[int]:
    return sorted(range(len(values)), key=lambda index: values[index])
