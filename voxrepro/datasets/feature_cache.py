"""The feature cache: the output of a frontend's frozen blocks for every view of every utterance of a split.

`STEM.f16` is a flat file of 16-bit floats. `STEM.safetensors` is its index, which has the format version in its
metadata, and two arrays: `spans` (utterances, views, 2), each a byte offset and a frame count, and `width` (1,), the
feature dimension.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import Tensor

from voxrepro.data.manifest import Utterance
from voxrepro.datasets.utterances import CLEAN_VIEW, ViewIndex
from voxrepro.utils.atomic import replace_file_atomically, write_file_atomically
from voxrepro.utils.errors import UserError

_DTYPE = np.dtype("<f2")
_FORMAT_VERSION = "1"  # safetensors metadata holds only strings
_REMEDY = "Recompute the cache: dvc repro --force --single-item pipelines/RECIPE/dvc.yaml:features"


def write_feature_cache(
    stem: Path, utterance_count: int, view_count: int, features: Iterable[tuple[ViewIndex, Tensor]]
) -> None:
    """Store each view's (frames, feature_dim) features, given in any order. `view_count` includes the clean view."""
    spans = np.zeros((utterance_count, view_count, 2), np.int64)
    feature_dim = 0
    with replace_file_atomically(stem.with_suffix(".f16")) as temporary_path, temporary_path.open("wb") as file:
        for view_index, frames in features:
            frame_count, feature_dim = frames.shape
            spans[view_index] = (file.tell(), frame_count)
            file.write(frames.to("cpu", torch.float16).numpy().astype(_DTYPE, copy=False).tobytes())
    index = save({"spans": spans, "width": np.array([feature_dim])}, {"format_version": _FORMAT_VERSION})
    write_file_atomically(stem.with_suffix(".safetensors"), index)


class CachedFeatureDataset:
    """A dataset of cached features, read on demand. Views beyond the last stored one repeat the augmented views."""

    def __init__(self, stem: Path, utterances: Sequence[Utterance]) -> None:
        self.utterances = utterances
        self._features_path = stem.with_suffix(".f16")
        self._spans, self._feature_dim = _read_index(stem.with_suffix(".safetensors"))

    def load_view(self, index: int, view: int) -> Tensor:
        augmented_view_count = self._spans.shape[1] - 1
        is_augmented = view != CLEAN_VIEW and augmented_view_count > 0
        stored_view = 1 + (view - 1) % augmented_view_count if is_augmented else CLEAN_VIEW
        offset, frame_count = self._spans[index, stored_view]
        values = np.fromfile(self._features_path, _DTYPE, frame_count * self._feature_dim, offset=offset)
        return torch.from_numpy(values).view(-1, self._feature_dim).float()

    def get_max_lengths(self) -> list[int]:
        lengths: list[int] = self._spans[..., 1].max(axis=1).tolist()
        return lengths


def _read_index(path: Path) -> tuple[np.ndarray, int]:
    """Return the spans and the feature dimension."""
    try:
        with safe_open(path, "numpy") as index:
            version = (index.metadata() or {}).get("format_version")
            if version != _FORMAT_VERSION:
                raise UserError(
                    f"{path} has feature cache format_version {version}, but this voxrepro reads only "
                    f"{_FORMAT_VERSION}. {_REMEDY}"
                )
            return index.get_tensor("spans"), int(index.get_tensor("width")[0])
    except (FileNotFoundError, SafetensorError):
        raise UserError(f"{path}, the index of a feature cache, is missing or corrupt. {_REMEDY}") from None
