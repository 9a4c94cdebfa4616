"""Applying a function to a dataset in a recognizer's batches, with a progress bar and, optionally, a journal."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from voxrepro.data.manifest import Utterance
from voxrepro.datasets.bucketing import build_length_buckets
from voxrepro.datasets.loader import BatchLoader
from voxrepro.datasets.utterances import UtteranceDataset, get_durations
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import Padded
from voxrepro.utils.journal import resume_jobs
from voxrepro.utils.terminal import open_progress_bar


def map_dataset(
    recognizer: Recognizer,
    dataset: UtteranceDataset,
    process_batch: Callable[[Padded, Sequence[Utterance]], Sequence[Any]],
    description: str,
    journal_prefix: Path | None = None,
) -> list[Any]:
    """Return the output of `process_batch` for each utterance, in the order of `dataset`.

    With `journal_prefix`, an interrupted call resumes by batch, and the outputs are converted to JSON's types.
    """
    batches = build_length_buckets(get_durations(dataset), recognizer.batch_seconds)

    def process_batches(remaining_batches: Sequence[list[int]]) -> Iterator[Sequence[Any]]:
        loaded_batches = BatchLoader(dataset, recognizer.device).load_clean_batches(remaining_batches)
        for indices, inputs in zip(remaining_batches, loaded_batches, strict=True):
            yield process_batch(inputs, [dataset.utterances[index] for index in indices])

    def serialize_batches(remaining_batches: Sequence[list[int]]) -> Iterator[bytes]:
        return (json.dumps(outputs).encode() for outputs in process_batches(remaining_batches))

    batch_outputs: Iterable[Sequence[Any]]
    if journal_prefix:
        journal_path = Path(f"{journal_prefix}-{recognizer.batch_seconds:g}")  # the batches depend on the device
        batch_outputs = map(json.loads, resume_jobs(journal_path, batches, serialize_batches))
    else:
        batch_outputs = process_batches(batches)
    outputs_by_index: dict[int, Any] = {}
    with open_progress_bar() as report_progress:
        for indices, outputs in zip(batches, batch_outputs, strict=True):
            outputs_by_index.update(zip(indices, outputs, strict=True))
            report_progress(description, len(outputs_by_index), len(dataset.utterances))
    return [outputs_by_index[index] for index in range(len(outputs_by_index))]
