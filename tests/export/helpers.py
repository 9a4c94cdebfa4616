"""Comparing the results of an exported file with those of its torch model."""

import pytest

from tests.utils.audio import generate_white_noise

TEXTS = ["lamp", "?", "dim Ann's lamp", "please dim the lamp in the hall now, and then wake me at six if it rains"]


def assert_equal_results(exported, recognizer):
    """Compare both backends on inputs from empty to longer than the traced ones, with a narrow and a wide beam."""
    waveforms = [generate_white_noise(seconds) for seconds in (0, 0.012, 0.217)] + [5 * generate_white_noise(1.71, 1)]
    for nbest in (1, recognizer.beam_size + 1):
        actual_lists, expected_lists = (
            backend.recognize_texts(TEXTS, nbest)
            if backend.takes_text
            else backend.recognize_waveforms(waveforms, nbest)
            for backend in (exported, recognizer)
        )
        for actual_results, expected_results in zip(actual_lists, expected_lists, strict=True):
            assert actual_results[0].output == expected_results[0].output
            assert actual_results[0].hypothesis.capped == expected_results[0].hypothesis.capped
            actual_scores, expected_scores = (
                [result.hypothesis.log_score for result in results] for results in (actual_results, expected_results)
            )
            assert actual_scores == pytest.approx(expected_scores, abs=1e-3)
