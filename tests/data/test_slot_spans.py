"""The offsets of slots in their sentence."""

# ruff: noqa: RUF001

import pytest

from voxrepro.data.semantics import Entity, Semantics
from voxrepro.data.slot_spans import find_slot_problems, locate_slots


@pytest.mark.parametrize(
    ("text", "entities", "expected_spans"),
    [
        ("six at six", [("count", "six", 7, 10)], [(7, 10)]),
        ("six at six", [("count", "six", 3, 6)], [(0, 3)]),
        ("six at six", [("count", "six"), ("time", "six")], [(0, 3), (7, 10)]),
        ("제주로 가자", [("to", "제주")], [(0, 2)]),
        ("Irmak İzmir", [("who", "ırmak"), ("city", "izmir")], [(0, 5), (6, 11)]),
        ("a cafe\u0301 now", [("place", "CAFÉ")], [(2, 7)]),
        ("tea for teams", [("drink", "tea")], [(0, 3)]),
        ("Oslo zoo to Oslo", [("city", "Oslo"), ("place", "Oslo zoo")], [(12, 16), (0, 8)]),
        ("a long walk", [("state", "on"), ("size", "big")], [(None, None), (None, None)]),
    ],
)
def test_slots_are_located(text, entities, expected_spans):
    assert [entity[2:] for entity in locate_slots(text, [Entity(*entity) for entity in entities])] == expected_spans


def test_absent_and_overlapping_slots_are_reported():
    entities = [Entity("city", "Oslo"), Entity("place", "Oslo zoo"), Entity("day", "Monday")]
    absent, overlapping = find_slot_problems("go to Oslo zoo", entities)
    assert "'Monday' of slot 'day' does not occur" in absent
    assert "'city' ('Oslo') and 'place' ('Oslo zoo') overlap" in overlapping
    assert find_slot_problems("go to Oslo zoo", entities[:1]) == []


def test_offsets_do_not_affect_equality_or_order():
    entities = (Entity("city", "Oslo", 6, 10), Entity("city", "Oslo"))
    assert (
        len({Semantics("go", entities), Semantics("go", entities[::-1]), Semantics("go", tuple(sorted(entities)))}) == 1
    )
