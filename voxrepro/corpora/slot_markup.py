"""Slot annotations: inline in a sentence, in SLURP's or Rasa's markup, or as JSON in a column of their own."""

import json
import re
from typing import Any

from voxrepro.corpora.table_reader import normalize_cell
from voxrepro.data.semantics import Entity

_MARKUP_PATTERN = re.compile(
    r"""
    \[ (?P<words> [^\[\]]+ ) \]
    (?: \( (?P<entity> [^():]+ ) (?: :(?!//) [^()]+ )? \)     # Rasa: [LA](city), [LA](city:Los Angeles)
      | (?P<attributes> \{ [^{}]* \} | \[ \s* \{ [^\[\]]* \] )  # Rasa: [LA]{"entity": "city"}, or a list of those
    )
    | \[ (?P<type> [^\[\]:]+ ) (?! (?<=\d) :\d\d ) : (?P<filler> [^\[\]]+ ) \]  # SLURP: [time : eight], but not [00:12]
    """,
    re.VERBOSE,
)
# [noise], [inaudible 00:12] and [a link](https://example.com) are text.
_PLAIN_BRACKETS_PATTERN = re.compile(r"\[[^\[\]:\s]+\](?![({])|\[[^\[\]:]*\d(?::\d\d)+[^\[\]:]*\]|\[[^\[\]]+\]\(\w+://")
_MARKUP_REMEDY = "Write a slot as [name : words] or [words](name), and no other brackets around several words."
_JSON_REMEDY = (
    'Write {"name": "words"} or [{"type": "name", "filler": "words"}], or annotate the text as [name : words] and '
    "ignore this column with --column slots="
)


def parse_inline_slots(annotated_text: str) -> tuple[str, list[Entity]]:
    """Return the sentence without markup, and its slots with their offsets. A `ValueError`'s message is a remedy.

    `annotated_text` is a result of `normalize_cell`.
    """
    if "[" not in annotated_text and "]" not in annotated_text:
        return annotated_text, []
    if re.search(r"[\[\]]", _PLAIN_BRACKETS_PATTERN.sub("", _MARKUP_PATTERN.sub("_", annotated_text))):
        raise ValueError(_MARKUP_REMEDY)
    text = ""
    entities = []
    position = 0
    for match in _MARKUP_PATTERN.finditer(annotated_text):
        words = match["words"] or match["filler"].strip()  # in Rasa's markup, a space in the brackets is in the text
        filler = words.strip()
        slot_types = _get_slot_types(match)
        if not filler or not slot_types or not all(slot_types):
            raise ValueError(_MARKUP_REMEDY)
        text = _append_text(_append_text(text, annotated_text[position : match.start()]), words)
        start = text.rindex(filler)
        entities += [Entity(slot_type, filler, start, start + len(filler)) for slot_type in slot_types]
        position = match.end()
    return _append_text(text, annotated_text[position:]).rstrip(), entities


def parse_json_slots(cell: str, text: str) -> list[Entity]:
    """Return the slots of an object from type to filler, or of a list of objects. A `ValueError` has a remedy.

    The offsets in `cell` refer to `text` as it was written, and the returned ones to `normalize_cell(text)`.
    """
    try:
        annotations = json.loads(cell)
        if isinstance(annotations, dict):
            annotations = [{"type": slot_type, "filler": filler} for slot_type, filler in annotations.items() if filler]
        return [_parse_json_slot(annotation, text) for annotation in annotations]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError(_JSON_REMEDY) from None


def _parse_json_slot(annotation: dict[str, Any], text: str) -> Entity:
    slot_type = _get_slot_type(annotation)
    start = annotation.get("start")
    end = annotation.get("end")
    has_offsets = isinstance(start, int) and isinstance(end, int) and 0 <= start < end <= len(text)
    filler = (
        annotation.get("filler") or annotation.get("text") or (text[start:end] if has_offsets else annotation["value"])
    )
    if not slot_type or filler is None or isinstance(filler, list | dict):
        raise ValueError(annotation)
    if (
        has_offsets
        and text[start:end] == filler
        and normalize_cell(text[:end]).endswith(filler := normalize_cell(filler))
    ):
        end = len(normalize_cell(text[:end]))
        return Entity(slot_type, filler, end - len(filler), end)
    return Entity(slot_type, normalize_cell(str(filler)))


def _append_text(text: str, suffix: str) -> str:
    return text + (suffix.lstrip() if text[-1:] in ("", " ") else suffix)


def _get_slot_types(match: re.Match[str]) -> list[str]:
    if not match["attributes"]:
        return [(match["entity"] or match["type"]).strip()]
    try:
        attributes = json.loads(match["attributes"])
        return list(map(_get_slot_type, attributes if isinstance(attributes, list) else [attributes]))
    except (ValueError, AttributeError):
        raise ValueError('Write the attributes of a slot as JSON: [words]{"entity": "name"}') from None


def _get_slot_type(attributes: dict[str, Any]) -> str:
    """Return the slot's type, followed by its Rasa role if it has one: `city.departure`."""
    slot_type = attributes.get("entity") or attributes.get("type") or attributes.get("label") or ""
    return normalize_cell(
        f"{slot_type}.{attributes['role']}" if slot_type and attributes.get("role") else str(slot_type)
    )
