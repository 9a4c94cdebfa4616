"""The character offsets of slots in their sentence."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import regex

from voxrepro.data.semantics import Entity
from voxrepro.data.text_normalization import Word, fold_text, locate_words

MAX_UNTAGGABLE_FRACTION = 0.1  # of a tagger's training fillers; in SLURP, under 1% are missing from their sentence

_Span = tuple[int, int]


def locate_slots(text: str, entities: Sequence[Entity]) -> tuple[Entity, ...]:
    """Return `entities` with their offsets in `text`, which are None for a filler that does not occur in it.

    Offsets that an entity already has are kept, if its filler is there. Case, spacing and Unicode form are ignored.
    """
    if not entities:
        return ()
    words = locate_words(text)
    candidates = [_find_candidate_spans(text, words, entity) for entity in entities]
    spans = _select_spans(candidates, range(len(entities)))
    if any(_has_overlap(*pair) for pair in combinations(spans.values(), 2)):
        longest_first = sorted(range(len(entities)), key=lambda index: -len(entities[index].filler))
        spans = _select_spans(candidates, sorted(longest_first, key=lambda index: len(candidates[index][0]) != 1))
    return tuple(
        Entity(entity.type, entity.filler, *spans.get(index, (None, None))) for index, entity in enumerate(entities)
    )


def find_slot_problems(text: str, entities: Sequence[Entity]) -> list[str]:
    """Return a message for each slot that a tagger cannot learn, since it assigns each word to at most one slot."""
    located_entities = locate_slots(text, entities)
    words = locate_words(text) if entities else []
    problems = [
        f"The filler {entity.filler!r} of slot {entity.type!r} does not occur in the sentence."
        for entity in located_entities
        if entity.start is None
    ]
    positions = [(entity, set(get_word_positions(words, entity))) for entity in located_entities]
    for (first, first_positions), (second, second_positions) in combinations(positions, 2):
        if first_positions & second_positions:
            problems.append(
                f"The slots {first.type!r} ({first.filler!r}) and {second.type!r} ({second.filler!r}) overlap in a "
                "word, and a tagger gives each word one slot."
            )
    return problems


def get_word_positions(words: Sequence[Word], entity: Entity) -> list[int]:
    """Return the positions of the words that the offsets of `entity` cover, wholly or in part."""
    span = (entity.start or 0, entity.end or 0)
    return [position for position, word in enumerate(words) if _has_overlap(span, (word.start, word.end))]


def list_character_spans(text: str, start: int, end: int) -> list[_Span]:
    """Return the span of each grapheme cluster in `text[start:end]`. A slot never starts or ends inside one."""
    return [match.span() for match in regex.finditer(r"\X", text, pos=start, endpos=end)]


def _find_candidate_spans(text: str, words: Sequence[Word], entity: Entity) -> tuple[list[_Span], list[_Span]]:
    """Return the preferred matches of the filler (its own offsets, or else whole words), and those inside words."""
    key = _fold_letters(entity.filler)
    if not key:
        return [], []
    if entity.start is not None and entity.end is not None and _fold_letters(text[entity.start : entity.end]) == key:
        return [(entity.start, entity.end)], []
    word_spans = [(word.start, word.end) for word in words]
    whole_word_matches = list(_find_matches(text, word_spans, key))
    if _fold_letters(text).count(key) <= len(whole_word_matches):
        return whole_word_matches, []
    character_spans = [span for word_span in word_spans for span in list_character_spans(text, *word_span)]
    boundaries = {offset for word_span in word_spans for offset in word_span}
    # A stem has a prefix or a suffix. With both, as for "on" in "long", the match is taken to be a coincidence.
    partial_matches = [
        span for span in _find_matches(text, character_spans, key) if len(boundaries.intersection(span)) == 1
    ]
    return whole_word_matches, partial_matches


def _find_matches(text: str, unit_spans: Sequence[_Span], key: str) -> Iterator[_Span]:
    """Yield the span of each run of consecutive units whose folded text is `key`."""
    folded_text = ""
    starts = {}
    ends = {}
    for start, end in unit_spans:
        starts[len(folded_text)] = start
        folded_text += _fold_letters(text[start:end])
        ends[len(folded_text)] = end
    for index, start in starts.items():
        if folded_text.startswith(key, index) and index + len(key) in ends:
            yield start, ends[index + len(key)]


def _select_spans(candidates: Sequence[tuple[list[_Span], list[_Span]]], order: Sequence[int]) -> dict[int, _Span]:
    """Return a span by entity index. The preference is for no overlap, whole words, then following the last span."""
    spans: dict[int, _Span] = {}
    previous_end = 0
    for index in order:
        ranked_spans = [
            (any(_has_overlap(span, other) for other in spans.values()), is_partial, span[0] < previous_end, span)
            for is_partial, matches in enumerate(candidates[index])
            for span in matches
        ]
        if ranked_spans:
            spans[index] = min(ranked_spans)[-1]
            previous_end = spans[index][1]
    return spans


def _has_overlap(first: _Span, second: _Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _fold_letters(text: str) -> str:
    """Return the folded text without whitespace, since SLURP's fillers are tokenized, as in "do n't"."""
    return "".join(fold_text(text).split())
