"""Batch loading in persistent worker processes, which start once and serve every epoch."""

import gc
import multiprocessing
import os
import shutil
import signal
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from voxrepro.datasets.utterances import (
    CLEAN_VIEW,
    AudioDataset,
    TargetOnlyDataset,
    TextDataset,
    UtteranceDataset,
    ViewIndex,
)
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.utils.errors import UserError

_MAX_DEFAULT_WORKERS = 12
_SIGTERM_GRACE_SECONDS = 20
_MIN_SHARED_MEMORY_BYTES = 2**30  # Docker's default is 64 MiB

type _BatchArrays = tuple[Tensor | np.ndarray, np.ndarray]

_worker_dataset: UtteranceDataset  # set only in a worker process


class BatchLoader:
    """A prefetching loader of padded batches onto `device`.

    The batches do not depend on `worker_count`. The workers exit when the loader is garbage collected.
    """

    def __init__(self, dataset: UtteranceDataset, device: torch.device, worker_count: int | None = None) -> None:
        self.dataset = dataset
        self._device = device
        if isinstance(dataset, TextDataset | TargetOnlyDataset):  # already in memory
            worker_count = 0
        self.worker_count = _get_default_worker_count(device) if worker_count is None else worker_count
        self._pool: ProcessPoolExecutor | None = None

    def load_batches(self, batches: Iterable[list[ViewIndex]]) -> Iterator[Padded]:
        """Yield the batches in order, on the device."""
        if self.worker_count:
            padded_batches = self._load_in_workers(batches)
        else:
            padded_batches = (_read_batch(self.dataset, view_indices) for view_indices in batches)
        return (batch.to(self._device) for batch in padded_batches)

    def load_clean_batches(self, batches: Iterable[list[int]]) -> Iterator[Padded]:
        """Yield the clean views of each batch of utterance indices."""
        return self.load_batches([(index, CLEAN_VIEW) for index in indices] for indices in batches)

    def _load_in_workers(self, batches: Iterable[list[ViewIndex]]) -> Iterator[Padded]:
        if self._pool is None:
            self._pool = _start_pool(self.dataset, self.worker_count)
        use_shared_memory = _has_shared_memory()
        futures = (
            self._pool.submit(_read_batch_in_worker, view_indices, use_shared_memory) for view_indices in batches
        )
        pending: deque[Future[_BatchArrays]] = deque()
        try:
            pending.extend(islice(futures, self.worker_count + 1))
            while pending:
                data, lengths = pending.popleft().result()
                pending.extend(islice(futures, 1))
                yield Padded(torch.as_tensor(data), torch.from_numpy(lengths))
        except BrokenProcessPool:
            raise UserError(
                f"One of {self.worker_count} loader workers was killed, usually because the host is out of memory. "
                "Run again, with more memory or a lower train.workers."
            ) from None
        finally:
            for future in pending:
                future.cancel()


def _get_default_worker_count(device: torch.device) -> int:
    if device.type != "cuda":  # the model itself uses every core
        return 0
    core_count = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(core_count - 1, 1), _MAX_DEFAULT_WORKERS)


def _has_shared_memory() -> bool:
    return os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free >= _MIN_SHARED_MEMORY_BYTES  # noqa: PTH112


def _start_pool(dataset: UtteranceDataset, worker_count: int) -> ProcessPoolExecutor:
    """Fork the workers.

    With forkserver, each would import torch and unpickle the corpus, and a job-wide SIGTERM would end the pool before
    the trainer saves its checkpoint.
    """
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _init_worker, (dataset,))
    # Python warns about locks that other threads hold. Those threads are torch's, and no worker uses CUDA or OpenMP.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pool.submit(int)
    return pool


def _init_worker(dataset: UtteranceDataset) -> None:
    global _worker_dataset
    _worker_dataset = dataset
    gc.freeze()  # collecting the parent's garbage would free CUDA memory from the wrong process
    torch.set_num_threads(1)
    # A terminal or a scheduler signals every process of a job, and the parent needs batches until its checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_SIGTERM_GRACE_SECONDS))
    threading.Thread(target=_wait_for_parent_and_exit, daemon=True).start()


def _wait_for_parent_and_exit() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _read_batch(dataset: UtteranceDataset, view_indices: list[ViewIndex]) -> Padded:
    if isinstance(dataset, AudioDataset):
        return pad_sequences(dataset.load_views(view_indices))
    return pad_sequences([dataset.load_view(index, view) for index, view in view_indices])


def _read_batch_in_worker(view_indices: list[ViewIndex], use_shared_memory: bool) -> _BatchArrays:
    """Return the data and the lengths. A tensor is sent through /dev/shm, and a NumPy array through a slower pipe."""
    data, lengths = _read_batch(_worker_dataset, view_indices)
    return (data if use_shared_memory else data.numpy()), lengths.numpy()
