"""The entries of a metrics file, and their summary."""

import pytest

from tests.evaluation.helpers import build_results, build_split
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Semantics
from voxrepro.evaluation.summary import format_summary
from voxrepro.utils.errors import UserError

CORRECT_PAIR = (Utterance("a", intent="go", subsets=("headset", "unseen")), Semantics("go"))
WRONG_PAIR = (Utterance("b", intent="go", subsets=("far_field", "unseen")), Semantics("stop"))
UNUSABLE_PAIR = (Utterance("c", intent="go", problem="c.wav is missing."), None)


def test_each_subset_is_scored_on_its_utterances():
    metrics = build_results([CORRECT_PAIR, WRONG_PAIR], valid=build_split([CORRECT_PAIR])).compute_metrics()
    suffixes = ("", "_valid", "_headset", "_far_field", "_unseen")
    assert [metrics[f"intent_accuracy{suffix}"] for suffix in suffixes] == [50, 100, 100, 0, 50]
    assert [metrics[f"utterances{suffix}"] for suffix in suffixes] == [2, 1, 1, 1, 2]
    assert metrics["unusable_utterances"] == 0


def test_summary_starts_with_validation_counts_unusable_utterances_and_has_no_f1_without_slots():
    results = build_results(
        [CORRECT_PAIR, WRONG_PAIR, UNUSABLE_PAIR],
        valid=build_split([CORRECT_PAIR]),
        noisy_tests={0: build_split([WRONG_PAIR]), 6: build_split([CORRECT_PAIR])},
        labeled_tests={"cars": build_results([CORRECT_PAIR, UNUSABLE_PAIR])},
    )
    assert format_summary(results.compute_metrics(), results.task.headline_metrics, ["cars"]).splitlines() == [
        "          intent_accuracy  exact_match  utterances",
        "valid              100.00       100.00           1",
        "test                33.33        33.33           3  (1 unusable, scored as errors)",
        "in noise            50.00        50.00",
        "cars                50.00        50.00           2  (1 unusable, scored as errors)",
    ]


def test_label_of_a_test_set_cannot_replace_a_subsets_metrics():
    results = build_results([CORRECT_PAIR], labeled_tests={"unseen": build_results([WRONG_PAIR])})
    with pytest.raises(UserError, match="'unseen' would replace the metric exact_match_unseen"):
        results.compute_metrics()
