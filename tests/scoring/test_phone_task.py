"""Phone error rate."""

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.manifest import Utterance
from voxrepro.scoring.phone_task import PhoneTask

PHONE_SEQUENCES = st.lists(st.sampled_from(["aa", "ao", "q", "sil"]), min_size=1, max_size=12).map(" ".join)
TIMIT_UTTERANCE = Utterance("a", phones="h# q ao dcl d")


@given(st.lists(st.tuples(PHONE_SEQUENCES, PHONE_SEQUENCES), min_size=1, max_size=4))
def test_phone_error_rate_matches_jiwer(sequence_pairs):
    pairs = [(Utterance("a", phones=reference), hypothesis) for reference, hypothesis in sequence_pairs]
    actual = PhoneTask(is_timit=False).compute_metrics(pairs)
    expected = jiwer.process_words(*map(list, zip(*sequence_pairs, strict=True)))
    assert round(actual.pop("per"), 6) == round(100 * expected.wer, 6)
    assert actual["insertions"] - actual["deletions"] == expected.insertions - expected.deletions
    assert actual.pop("phones") == expected.hits + expected.substitutions + expected.deletions
    assert sum(actual.values()) == expected.substitutions + expected.deletions + expected.insertions


@pytest.mark.parametrize(("is_timit", "expected_per"), [(True, 0), (False, 80)])
def test_phones_are_folded_only_for_timit(is_timit, expected_per):
    assert PhoneTask(is_timit).compute_metrics([(TIMIT_UTTERANCE, "sil aa vcl cl d")])["per"] == expected_per


def test_missing_prediction_deletes_every_phone():
    assert PhoneTask(is_timit=False).compute_metrics([(TIMIT_UTTERANCE, None)])["deletions"] == 5
