"""The segmentation of long recordings."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.runtime.segmentation import split_at_pauses


@given(st.lists(st.tuples(st.floats(0.3, 2.5), st.floats(0.4, 7)), min_size=3, max_size=12))
def test_segments_start_in_pauses_and_cover_entire_signal(tone_and_pause_durations):
    chunks = []
    for tone_seconds, pause_seconds in tone_and_pause_durations:
        chunks.append(generate_sine_wave(440, tone_seconds) + 0.4)  # with the offset, only a pause has zero samples
        chunks.append(np.zeros(int(SAMPLE_RATE * pause_seconds), np.float32))
    signal = np.concatenate(chunks)
    spans = split_at_pauses(signal + 0.01 * generate_white_noise(len(signal) / SAMPLE_RATE), max_seconds=5)
    assert sum(np.count_nonzero(signal[start:end]) for start, end in spans) == np.count_nonzero(signal)
    assert all(end - start <= 5 * SAMPLE_RATE for start, end in spans)
    assert all(signal[start] == 0 for start, _ in spans if start > 0)
