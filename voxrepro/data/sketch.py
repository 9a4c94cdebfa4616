"""A sketch of a waveform: a few random projections, which identify it up to rounding errors.

A checksum of resampled or lossy audio differs between CPUs and library versions, and a sketch only changes slightly.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from voxrepro.data.audio import Waveform

_PERIOD = 1009  # of the projections, in samples; a prime
_PROJECTION_COUNT = 4
_SCALE = 2**24
_RELATIVE_TOLERANCE = 1e-4  # -80 dB; rounding errors are near -130 dB
_ABSOLUTE_TOLERANCE = 2**15  # for the rounding to integers, in near silence
_RANDOM_BYTES = hashlib.shake_128(b"voxrepro.sketch").digest(_PROJECTION_COUNT * _PERIOD)  # the same in any NumPy
_PROJECTIONS = 2 * np.frombuffer(_RANDOM_BYTES, np.uint8).astype(np.int64).reshape(-1, _PERIOD) - 255


def compute_sketch(waveform: Waveform) -> tuple[int, ...]:
    padded = np.zeros((-(-len(waveform) // _PERIOD), _PERIOD), np.float32)
    padded.ravel()[: len(waveform)] = waveform
    folded = (padded.sum(axis=0, dtype=np.float64) * _SCALE).astype(np.int64)
    return tuple((_PROJECTIONS @ folded).tolist())


def matches_sketch(first: Sequence[int], second: Sequence[int]) -> bool:
    """Return whether two sketches are of the same waveform. A sketch's norm is proportional to its waveform's."""
    if not (first and second):
        return False
    return math.dist(first, second) <= _RELATIVE_TOLERANCE * math.hypot(*first) + _ABSOLUTE_TOLERANCE
