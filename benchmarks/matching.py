"""Comparing a prediction with its reference."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from voxrepro.data.semantics import Entity, Semantics


def matches_reference(prediction: Mapping[str, Any], reference: Semantics, allows_extra_slots: bool = False) -> bool:
    """Return whether the intent and the slots are those of `reference`, ignoring the fillers' letter case."""
    actual = Counter(Entity(entity["type"], entity["filler"]).fold_filler() for entity in prediction["entities"])
    expected = Counter(reference.fold_fillers().entities)
    has_slots = actual >= expected if allows_extra_slots else actual == expected
    return has_slots and prediction["intent"] == reference.intent
