"""Padded batches of variable-length sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from voxrepro.nn.core.device import copy_to_device, uses_static_shapes


class Padded(NamedTuple):
    """A right-padded batch. Its lengths are absolute, where SpeechBrain's are relative to the longest sequence."""

    data: Tensor  # (batch, time, ...)
    lengths: Tensor  # (batch,), integers, on the device of `data`

    def compute_mask(self) -> Tensor:
        """Return a mask of shape (batch, time), which is false on padding."""
        return torch.arange(self.data.shape[1], device=self.data.device) < self.lengths[:, None]

    def gather_steps(self, steps: Tensor) -> Tensor:
        """Return each sequence's data at the time indices `steps` (batch, count), of shape (batch, count, ...)."""
        indices = steps + self.data.shape[1] * torch.arange(len(steps), device=steps.device)[:, None]
        return torch.unflatten(self.data.flatten(0, 1).index_select(0, indices.flatten()), 0, steps.shape)

    def reverse_sequences(self) -> Tensor:
        """Return `data` with each sequence reversed within its length, so that the padding stays at the end."""
        step_count = self.data.shape[1]
        reversed_steps = self.lengths[:, None] - 1 - torch.arange(step_count, device=self.data.device)
        return self.gather_steps(reversed_steps % step_count)

    def unpad_sequences(self) -> list[Tensor]:
        return [sequence[:length] for sequence, length in zip(self.data, self.lengths.tolist(), strict=True)]

    def to(self, device: torch.device) -> "Padded":
        return Padded(copy_to_device(self.data, device), copy_to_device(self.lengths, device))

    def pad_to_shape(self, batch_size: int, length: int, added_length: int) -> "Padded":
        """Return the batch zero-padded to (batch_size, length, ...). The added sequences have `added_length`."""
        added_count = batch_size - len(self.data)
        padding = (0, 0) * (self.data.ndim - 2) + (0, length - self.data.shape[1], 0, added_count)
        lengths = functional.pad(self.lengths, (0, added_count), value=added_length)
        return Padded(functional.pad(self.data, padding), lengths)


def pad_sequences(sequences: Sequence[Tensor]) -> Padded:
    """Return the sequences as one batch, padded with zeros at the end."""
    data = pad_sequence(list(sequences), batch_first=True)
    return Padded(data, torch.tensor([len(sequence) for sequence in sequences], device=data.device))


def get_padded_length(lengths: Tensor, upper_bound: int) -> int:
    """Return the size of a dimension that holds `lengths`: their maximum, or `upper_bound` where shapes are static."""
    return upper_bound if uses_static_shapes(lengths.device) else int(lengths.max())
