import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from voxrepro.export.quantization import quantize_weight


@given(
    arrays(
        np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-(10**6), 10**6).map(lambda n: n / 1024)
    )
)
def test_weights_are_rounded_to_half_a_step_and_cannot_saturate_a_16_bit_sum(weight):
    quantized, scales = quantize_weight(weight)
    assert (np.abs(quantized * scales - weight) <= 0.501 * scales).all()
    wide = quantized.astype(np.int64)
    assert (255 * np.abs(wide[1:] + wide[:-1]) <= np.iinfo(np.int16).max).all()
