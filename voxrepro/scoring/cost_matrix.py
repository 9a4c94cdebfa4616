"""The dynamic program of lattice alignment, vectorized over anti-diagonals.

A cell (i, j) depends only on cells with a smaller i + j. Each float32 sum has the operands that a scalar loop would
give it, and so the same rounding, which a prefix sum along a row would not preserve.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Costs = NDArray[np.float32]


class _Edges:
    """The incoming edges of a lattice's nodes, each as the offset of its source cell from the start of a diagonal."""

    def __init__(self, offsets_by_node: Sequence[Sequence[int]]) -> None:
        self._offsets = np.array([offset for offsets in offsets_by_node for offset in offsets])
        self._bounds = list(accumulate(map(len, offsets_by_node), initial=0))
        self._bound_array = np.array(self._bounds)
        self._jump_counts = list(accumulate((np.diff(self._offsets) != 1).tolist(), initial=0))

    def gather_minimum(self, costs: Costs, base: int, start: int, stop: int) -> Costs:
        """Return the cost of the cheapest predecessor of each node from `start` to `stop`."""
        first, last = self._bounds[start], self._bounds[stop]
        if self._jump_counts[first] == self._jump_counts[last - 1]:  # the source cells are contiguous
            index = base + self._offsets[first]
            edge_costs = costs[index : index + last - first]
        else:
            edge_costs = costs.take(self._offsets[first:last] + base)
        if last - first == stop - start:
            return edge_costs
        return np.minimum.reduceat(edge_costs, self._bound_array[start:stop] - first)


def compute_cost_matrix(
    row_predecessors: Sequence[Sequence[int]],
    column_predecessors: Sequence[Sequence[int]],
    row_gap_costs: Costs,
    column_gap_costs: Costs,
    pair_costs: NDArray[np.uint8],
) -> Costs:
    """Return the minimum cost of the paths that end in each cell, of shape (row nodes, column nodes).

    Node 0 of each lattice is its start, and has no predecessors. `pair_costs` has the shape of the result.
    """
    row_count, column_count = pair_costs.shape
    if row_count > column_count:  # memory is proportional to row_count * (row_count + column_count)
        return compute_cost_matrix(
            column_predecessors, row_predecessors, column_gap_costs, row_gap_costs, pair_costs.T
        ).T
    # Cell (i, j) is at (i + j) * width + i. Cells with i = -1 or j = -1 precede the start nodes, and stay infinite.
    width = row_count + 1
    origin = 2 * width + 1
    buffer = np.full(origin + (row_count + column_count + 2) * width, np.inf, np.float32)
    costs = buffer[width + 1 :]
    costs[origin] = 0
    # For each cell, the minimum of `costs` over the predecessors of its row. In a chain that is a view of `costs`.
    is_chain = all(sources == [row] for row, sources in enumerate(row_predecessors[1:]))
    costs_above = buffer[: len(costs)] if is_chain else np.full_like(costs, np.inf)
    row_edges = _Edges(
        [
            [(source - row) * width + source for source in sources or [-1]]
            for row, sources in enumerate(row_predecessors)
        ]
    )
    column_edges = _Edges(  # in descending order, as the columns are along a diagonal
        [
            [(source - column) * width - column for source in sources or [-1]]
            for column, sources in enumerate(column_predecessors)
        ][::-1]
    )
    column_gap_costs = column_gap_costs[::-1].copy()
    pair_costs = pair_costs[:, ::-1]
    for diagonal in range(1, row_count + column_count - 1):
        shift = column_count - 1 - diagonal  # from a row to the index of its column in descending order
        start = max(-shift, 0)
        stop = min(diagonal + 1, row_count)
        base = origin + diagonal * width
        above = costs_above[base + start : base + stop]
        if not is_chain:
            above[:] = row_edges.gather_minimum(costs, base, start, stop)
        left = column_edges.gather_minimum(costs, base + diagonal, start + shift, stop + shift)
        above_left = column_edges.gather_minimum(costs_above, base + diagonal, start + shift, stop + shift)
        # As arguments of np.minimum, these sums would take mypy minutes to check.
        via_above = above + row_gap_costs[start:stop]
        via_left = left + column_gap_costs[start + shift : stop + shift]
        via_above_left = above_left + pair_costs.diagonal(shift)
        diagonal_costs = costs[base + start : base + stop]
        np.minimum(via_above, via_left, out=diagonal_costs)
        np.minimum(diagonal_costs, via_above_left, out=diagonal_costs)
    strides = ((width + 1) * costs.itemsize, width * costs.itemsize)
    return as_strided(costs[origin:], (row_count, column_count), strides, writeable=False)
