"""The static shapes to which a GPU's training batches are padded. Each needs a CUDA graph, so there are few."""

import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MIN_SHAPE_COUNT = 8
_MAX_SHAPE_COUNT = 40
_MIN_BATCHES_PER_SHAPE = 5  # in an epoch, so that a small corpus does not spend its time on capturing

type ShapeArray = NDArray[np.int64]  # (count, 3), with the fields of BatchShape on the last axis


class BatchShape(NamedTuple):
    """The padded dimensions of a batch."""

    batch_size: int
    input_length: int
    target_length: int


class _Split(NamedTuple):
    cost_reduction: float
    parts: list[ShapeArray]


class ShapePlan:
    """A set of static shapes: the bounding boxes of clusters of batch shapes.

    As in a k-d tree, clusters are split along one axis, each time where that reduces the estimated cost the most.
    """

    def __init__(self, sizes: ShapeArray, epoch_batch_count: int) -> None:
        """`sizes` holds the unpadded shapes of the batches of one or more epochs, each of `epoch_batch_count`."""
        self._mean_terms = _compute_cost_terms(sizes).mean(axis=0).clip(min=1)
        shape_count = np.clip(epoch_batch_count // _MIN_BATCHES_PER_SHAPE, _MIN_SHAPE_COUNT, _MAX_SHAPE_COUNT)
        clusters = [(sizes, self._find_best_split(sizes))]
        while len(clusters) < shape_count:
            clusters.sort(key=lambda cluster: cluster[1].cost_reduction)
            if clusters[-1][1].cost_reduction <= 0:
                break
            _, split = clusters.pop()
            clusters += [(part, self._find_best_split(part)) for part in split.parts]
        shapes = np.stack([cluster.max(axis=0) for cluster, _ in clusters])
        self.shapes = [BatchShape(*shape) for shape in shapes[self._estimate_costs(shapes).argsort()].tolist()]

    def select_shape(self, size: BatchShape) -> BatchShape:
        """Return the cheapest shape that contains `size`, or `size` itself for a rare batch that none contains."""
        return next((shape for shape in self.shapes if all(map(operator.ge, shape, size))), size)

    def _estimate_costs(self, shapes: ShapeArray) -> NDArray[np.float64]:
        return _compute_cost_terms(shapes) @ (np.array([2, 1, 1]) / self._mean_terms)

    def _find_best_split(self, sizes: ShapeArray) -> _Split:
        best_split = _Split(0, [])
        if len(sizes) < 2:
            return best_split
        for column in sizes.T:
            sorted_sizes = sizes[column.argsort(kind="stable")]
            counts = np.arange(1, len(sizes) + 1)
            prefix_costs = counts * self._estimate_costs(np.maximum.accumulate(sorted_sizes))
            suffix_costs = (counts * self._estimate_costs(np.maximum.accumulate(sorted_sizes[::-1])))[::-1]
            cost_reductions = prefix_costs[-1] - prefix_costs[:-1] - suffix_costs[1:]
            if cost_reductions.max() > best_split.cost_reduction + 1e-6:
                best_split = _Split(cost_reductions.max(), np.split(sorted_sizes, [cost_reductions.argmax() + 1]))
        return best_split


def _compute_cost_terms(shapes: ShapeArray) -> ShapeArray:
    """Return (count, 3): the arithmetic of a step, and the sequential steps of a recurrent encoder and decoder."""
    batch_sizes, input_lengths, target_lengths = shapes.T
    return np.stack([batch_sizes * input_lengths, input_lengths, target_lengths], axis=1)
