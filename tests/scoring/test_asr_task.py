"""Word error counting of the speech recognition tasks."""

from tests.scoring.sctk import get_counts
from voxrepro.corpora import get_format
from voxrepro.data.manifest import Utterance
from voxrepro.scoring.factory import create_task


def compute_metrics(format_name, reference, hypothesis):
    task = create_task("text", get_format(format_name).facts)
    return task.compute_metrics([(Utterance("x", text=reference), hypothesis)])


def test_nist_notation_and_noise_tags_are_literal_words_in_slurp():
    reference = "{ a / B } @ (c) th- [noise]"
    assert compute_metrics("slurp", reference, "{ A / b } @ (c) th- [noise]")["wer"] == 0
    assert get_counts(compute_metrics("slurp", reference, "a the")) == [9, 1, 7, 0]
    assert compute_metrics("slurp", reference, None)["wer"] == 100


def test_switchboard_noise_tags_are_not_scored():
    assert compute_metrics("switchboard", "so [noise]", "[laughter] so")["wer"] == 0
