"""The search for similar fingerprints."""

import numpy as np
import pytest

from tests.utils.speech_signals import generate_syllables
from voxrepro.data import fingerprint
from voxrepro.data.fingerprint import compute_fingerprint, find_candidates


@pytest.mark.parametrize("max_exhaustive_pair_count", [0, 10**7], ids=["tree", "exhaustive"])
def test_search_finds_the_source_and_the_offset_of_a_padded_copy(monkeypatch, max_exhaustive_pair_count):
    monkeypatch.setattr(fingerprint, "_MAX_EXHAUSTIVE_PAIR_COUNT", max_exhaustive_pair_count)
    monkeypatch.setattr(fingerprint, "_BATCH_SIZE", 7)
    waveforms = [generate_syllables(seed) for seed in range(30)]
    references = [compute_fingerprint(waveform) for waveform in waveforms[:20]]
    queries = [compute_fingerprint(np.pad(waveform, (100 * index, 0))) for index, waveform in enumerate(waveforms)]
    matches = dict(find_candidates([*queries, b""], [b"", *references]))
    assert {index: candidates[0].reference_index - 1 for index, candidates in matches.items()} == {
        index: index for index in range(20)
    }
    for index, candidates in matches.items():
        assert candidates[0].offset == pytest.approx(-100 * index / 160, abs=0.3)


@pytest.mark.parametrize("waveform", [np.zeros(0), np.ones(100), np.zeros(16000), np.full(16000, 0.25)])
def test_silent_or_very_short_waveform_has_no_fingerprint(waveform):
    assert compute_fingerprint(waveform.astype(np.float32)) == b""
