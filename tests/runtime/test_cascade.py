"""The transcripts that a cascade passes to its text model."""

import pytest

from voxrepro.runtime.cascade import truncate_transcript


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [("", "."), ("go", "go"), ("go " * 600, " ".join(["go"] * 500))],
    ids=["empty", "short", "too_long"],
)
def test_text_model_input_has_1_to_500_words(transcript, expected):
    assert truncate_transcript(transcript) == expected
