"""Slots in SLURP's and Rasa's markup, and in JSON."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxrepro.corpora.slot_markup import parse_inline_slots, parse_json_slots

MARKUP_FORMS = [
    "[city : {}]",
    "[{}](city)",
    "[{}](city:New York)",
    '[{}]{{"entity": "city", "value": "New York", "group": "1"}}',
    '[{}][{{"entity": "city"}}]',
]
WORDS = st.sampled_from(["two", "서울", "a b", "8:30"])


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.tuples(WORDS, st.sampled_from(["", " "]), WORDS, st.sampled_from(MARKUP_FORMS)), max_size=4))
def test_each_form_gives_the_plain_text_and_the_offsets(parts):
    annotated_text = expected_text = ""
    expected_slots = []
    for prefix, separator, filler, form in parts:
        annotated_text += prefix + separator + form.format(filler)
        expected_text += prefix + separator + filler
        expected_slots.append(("city", filler, len(expected_text) - len(filler), len(expected_text)))
    text, entities = parse_inline_slots(annotated_text)
    assert (text, list(map(tuple, entities))) == (expected_text, expected_slots)


def test_role_is_part_of_the_slot_type_and_spaces_are_collapsed():
    text, entities = parse_inline_slots('from [ Oslo ]{"entity": "city", "role": "origin"}on')
    assert (text, list(map(tuple, entities))) == ("from Oslo on", [("city.origin", "Oslo", 5, 9)])


@pytest.mark.parametrize("text", ["so [noise] yes", "so [inaudible 00:12] yes", "see [the docs](https://example.com)"])
def test_tags_timestamps_and_links_are_text(text):
    assert parse_inline_slots(text) == (text, [])


@pytest.mark.parametrize(
    "text", ["[Oslo](city", "[Oslo]()", "[Oslo]{entity: city}", '[Oslo]{"role": "x"}', "[ ](city)"]
)
def test_malformed_rasa_markup_is_rejected(text):
    with pytest.raises(ValueError, match="Write"):
        parse_inline_slots(text)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('{"count": "two", "day": null}', ("count", "two", None, None)),
        ('[{"type": "count", "filler": "two"}]', ("count", "two", None, None)),
        ('[{"entity": "count", "start": 9, "end": 12, "value": 2}]', ("count", "two", 8, 11)),
    ],
)
def test_json_slots_have_offsets_in_the_cleaned_text(cell, expected):
    assert list(map(tuple, parse_json_slots(cell, "two  for two"))) == [expected]
