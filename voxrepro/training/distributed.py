"""Data-parallel training with torch.distributed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from voxrepro.nn.core.device import select_device


class DistributedContext(NamedTuple):
    """This process's device and rank, and the collective operations. With `world_size` 1, those are no-ops."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files."""
        return self.rank == 0

    def shard_items[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.world_size]

    def all_reduce_tensor(self, values: Tensor) -> Tensor:
        """Sum `values` over all processes in place, and return it."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def all_gather_objects[Item](self, item: Item) -> list[Item]:
        """Return every process's `item`, in rank order."""
        items: list[Any] = [item] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(items, item)
        return items

    def broadcast_tensors(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite `tensors` in place with those of the main process."""
        if self.world_size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)


@contextmanager
def init_process_group() -> Iterator[DistributedContext]:
    """Yield the context of the process group that torchrun has launched, or else that of a single process."""
    device = select_device()
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # CPU tensors, such as the stop flag, go through gloo, and so do not synchronize with a GPU.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
