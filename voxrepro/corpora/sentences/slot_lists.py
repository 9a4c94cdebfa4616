"""The values of HassIL's lists: texts, templates and ranges of numbers."""

from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from voxrepro.corpora.sentences.yaml_nodes import LocatedNode

MAX_RANGE_SIZE = 20_000
_FRACTIONS = {"halves": [0, 5], "tenths": list(range(10))}  # in tenths
_RANGE_KEYS = ("step", "type", "fractions", "multiplier", "digits", "words", "words_language")


class ListValue(NamedTuple):
    """What is said, and the filler that it stands for."""

    source: LocatedNode
    template: str
    filler: str | None  # None is the text that was said
    context: dict[str, list[str]]


def read_list_values(definition: LocatedNode) -> list[ListValue]:
    fields = definition.get_fields(optional=("values", "range", "wildcard"))
    if "values" in fields:
        return list(map(_read_value, fields["values"].get_items()))
    if "range" in fields:
        return _read_range(fields["range"])
    if "wildcard" in fields:
        raise fields["wildcard"].create_error(
            f"the list {definition.name} is a wildcard, and a model answers only with known words. Give it 'values', "
            "or remove the sentences that use it."
        )
    raise definition.create_error(f"the list {definition.name} has neither 'values' nor 'range'. Add one.")


def list_numbers(
    source: LocatedNode, first: int, last: int, step: int, fractions: str | None = None, multiplier: Decimal | int = 1
) -> list[ListValue]:
    if first > last or step < 1:
        raise source.create_error(f"the range from {first} to {last} in steps of {step} is empty. Correct it.")
    tenths = _FRACTIONS[fractions] if fractions else [0]
    if ((last - first) // step + 1) * len(tenths) > MAX_RANGE_SIZE:
        raise source.create_error(
            f"the range from {first} to {last} has over {MAX_RANGE_SIZE:,} numbers. Narrow it, or give it a step."
        )
    numbers = [integer + Decimal(tenth) / 10 for integer in range(first, last + 1, step) for tenth in tenths]
    return [ListValue(source, _format_number(number), _format_number(number * multiplier), {}) for number in numbers]


def read_context(node: LocatedNode | None) -> dict[str, list[str]]:
    """Return the values of each key of a context. A key without any stands for every value."""
    context = {}
    for key, value in node.get_fields().items() if node else ():
        values = value.get_fields().get("value") if value.is_mapping else value
        context[key] = values.get_texts() if values else []
    return context


def _read_value(item: LocatedNode) -> ListValue:
    fields = item.get_known_fields(["in"], ["out", "context", "metadata"]) if item.is_mapping else {"in": item}
    filler = fields["out"].get_text() if "out" in fields and not fields["out"].is_null else None
    return ListValue(fields["in"], fields["in"].get_text(), filler, read_context(fields.get("context")))


def _read_range(node: LocatedNode) -> list[ListValue]:
    fields = node.get_fields(["from", "to"], _RANGE_KEYS)
    first, last, step, multiplier = (_read_number(fields.get(key)) for key in ("from", "to", "step", "multiplier"))
    fractions = fields["fractions"].get_text() if "fractions" in fields else None
    if fractions and fractions not in _FRACTIONS:
        raise fields["fractions"].create_error(f"'fractions' is {fractions!r}. Use halves or tenths.")
    if any(number != number.to_integral() for number in (first, last, step)):
        raise node.create_error("'from', 'to' and 'step' must be integers. For 21.5, add 'fractions: halves'.")
    return list_numbers(node, int(first), int(last), int(step), fractions, multiplier)


def _read_number(node: LocatedNode | None) -> Decimal:
    if node is None:
        return Decimal(1)
    try:
        if abs(number := Decimal(node.get_text())) < 10**15:
            return number
    except InvalidOperation:
        pass
    raise node.create_error(f"{node.name} is {node.get_text()!r}. Give a number of at most 15 digits.")


def _format_number(number: Decimal) -> str:
    return f"{number.normalize():f}"
