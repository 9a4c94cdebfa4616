"""The folding of TIMIT's phone sets."""

from hypothesis import given
from hypothesis import strategies as st

from voxrepro.data.timit_phones import ALL_PHONES, fold_phones


def test_phone_map_matches_kaldi(shared_data):
    records = [line.split() for line in (shared_data / "timit-sample/phones.60-48-39.map").read_text().splitlines()]
    assert {fields[0] for fields in records} == ALL_PHONES
    for fields in records:
        expected = [""] * 3 if fields == ["q"] else fields
        assert [fold_phones(fields[0], phone_set) for phone_set in (60, 48, 39)] == expected


@given(st.lists(st.sampled_from(sorted(ALL_PHONES) + ["h#", "q", "dcl"] * 9)), st.sampled_from([60, 48, 39]))
def test_folding_to_39_phones_is_independent_of_the_training_phone_set(phones, training_phone_set):
    expected = fold_phones(" ".join(phones), 39)
    assert fold_phones(fold_phones(" ".join(phones), training_phone_set), 39) == expected
    assert "sil sil" not in expected
