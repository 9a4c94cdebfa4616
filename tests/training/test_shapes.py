"""The planning of static batch shapes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.training.shapes import BatchShape, ShapePlan


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 9999), st.integers(1, 50)), min_size=1, max_size=200))
def test_every_planned_batch_fits_one_of_at_most_40_shapes(sizes):
    plan = ShapePlan(np.array(sizes), epoch_batch_count=10**6)
    shapes = [plan.select_shape(BatchShape(*size)) for size in sizes]
    assert (np.array(shapes) >= sizes).all()
    assert len(set(shapes)) <= 40
    assert plan.select_shape(BatchShape(100, 1, 1)) == (100, 1, 1)  # larger than any planned batch
