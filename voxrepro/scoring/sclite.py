"""Minimum-cost alignment of two word lattices, with the costs and the tie-breaking of NIST's sclite.

Alignments of equal cost can have different error counts, so both have to match. sclite accumulates costs in float32,
where the cost of an empty word is inexact. The rounding error then breaks ties, so costs are float32 here too.
"""

from array import array
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxrepro.data.nist.lattice import EMPTY_WORD, START_NODE, Lattice, uppercase_ascii
from voxrepro.scoring.cost_matrix import compute_cost_matrix


def cast_to_float32(value: float) -> float:
    return array("f", [value])[0]


_SUBSTITUTION_COST = 4.0
_GAP_COST = 3.0  # of an insertion or a deletion
_OPTIONAL_GAP_COST = 2.0
_EMPTY_PAIR_COST = 1.0  # of aligning two empty words with each other
_EMPTY_GAP_COST = cast_to_float32(0.001)

_Cell = tuple[int, int]  # a reference node and a hypothesis node


class EditOperation(NamedTuple):
    """One position of an alignment. An unpaired word has None on the other side."""

    edit_type: Literal["correct", "substitution", "deletion", "insertion"]
    reference: str | None
    hypothesis: str | None


class _Word(NamedTuple):
    text: str
    normalized_text: str  # uppercased, and without the parentheses of an optional word
    gap_cost: float
    is_fragment: bool


def align_lattices(reference: Lattice, hypothesis: Lattice, lenient: bool) -> list[EditOperation]:
    """Return the edit operations of the minimum-cost alignment, in word order.

    With `lenient`, as with sclite's -D and -F, a `(word)` is optional, and the fragment `th-` matches any word with
    that prefix.
    """
    reference_words = [_parse_word(text, lenient) for text in reference.words]
    hypothesis_words = [_parse_word(text, lenient) for text in hypothesis.words]
    costs = compute_cost_matrix(
        reference.predecessors,
        hypothesis.predecessors,
        _get_gap_costs(reference_words),
        _get_gap_costs(hypothesis_words),
        _compute_pair_costs(reference_words, hypothesis_words),
    )

    def get_cost(cell: _Cell) -> float:
        return costs.item(cell)

    def find_cheapest_cell(reference_nodes: list[int], hypothesis_nodes: list[int]) -> _Cell:
        return min(product(reference_nodes, hypothesis_nodes), key=get_cost)

    def iterate_transitions(reference_node: int, hypothesis_node: int) -> Iterator[tuple[_Cell, float]]:
        """Yield each previous cell and the step's cost, in tie-breaking order: pair, insertion, deletion."""
        reference_predecessors = reference.predecessors[reference_node]
        hypothesis_predecessors = hypothesis.predecessors[hypothesis_node]
        reference_word = reference_words[reference_node]
        hypothesis_word = hypothesis_words[hypothesis_node]
        if reference_predecessors and hypothesis_predecessors:
            pair_cost = _compute_pair_cost(reference_word, hypothesis_word)
            yield find_cheapest_cell(reference_predecessors, hypothesis_predecessors), pair_cost
        if hypothesis_predecessors:
            yield find_cheapest_cell([reference_node], hypothesis_predecessors), hypothesis_word.gap_cost
        if reference_predecessors:
            yield find_cheapest_cell(reference_predecessors, [hypothesis_node]), reference_word.gap_cost

    operations = []
    cell = find_cheapest_cell(reference.final_nodes, hypothesis.final_nodes)
    while cell != (START_NODE, START_NODE):
        previous_cell = next(
            candidate
            for candidate, step_cost in iterate_transitions(*cell)
            if cast_to_float32(get_cost(candidate) + step_cost) == get_cost(cell)
        )
        operation = _build_operation(
            reference_words[cell[0]] if previous_cell[0] != cell[0] else None,
            hypothesis_words[cell[1]] if previous_cell[1] != cell[1] else None,
        )
        if operation:
            operations.append(operation)
        cell = previous_cell
    return operations[::-1]


def _parse_word(text: str, lenient: bool) -> _Word:
    if text == EMPTY_WORD:
        return _Word(text, text, _EMPTY_GAP_COST, is_fragment=False)
    is_optional = lenient and text.startswith("(") and text.endswith(")")
    normalized_text = uppercase_ascii(text[1:-1] if is_optional else text)
    # For sclite, -ing, th- and (th-) are fragments, but (-ing) is not.
    is_fragment = lenient and len(normalized_text) > 1 and (text.startswith("-") or normalized_text.endswith("-"))
    return _Word(text, normalized_text, _OPTIONAL_GAP_COST if is_optional else _GAP_COST, is_fragment)


def _get_gap_costs(words: list[_Word]) -> NDArray[np.float32]:
    return np.array([word.gap_cost for word in words], np.float32)


def _compute_pair_costs(reference_words: list[_Word], hypothesis_words: list[_Word]) -> NDArray[np.uint8]:
    """Return `_compute_pair_cost` of all pairs. It is called only for fragments."""
    word_ids: dict[str, int] = {}
    reference_ids, hypothesis_ids = (
        np.array([word_ids.setdefault(word.normalized_text, len(word_ids)) for word in words], np.int32)
        for words in (reference_words, hypothesis_words)
    )
    costs = (reference_ids[:, None] != hypothesis_ids) * np.uint8(_SUBSTITUTION_COST)
    costs[np.ix_(reference_ids == word_ids[EMPTY_WORD], hypothesis_ids == word_ids[EMPTY_WORD])] = _EMPTY_PAIR_COST
    for row, reference in enumerate(reference_words):
        if reference.is_fragment:
            costs[row] = [_compute_pair_cost(reference, hypothesis) for hypothesis in hypothesis_words]
    for column, hypothesis in enumerate(hypothesis_words):
        if hypothesis.is_fragment:
            costs[:, column] = [_compute_pair_cost(reference, hypothesis) for reference in reference_words]
    return costs


def _compute_pair_cost(reference: _Word, hypothesis: _Word) -> float:
    if reference.normalized_text == hypothesis.normalized_text:
        return _EMPTY_PAIR_COST if reference.text == EMPTY_WORD else 0.0
    if reference.is_fragment:
        is_match = _matches_fragment(hypothesis.normalized_text, reference.normalized_text)
    else:
        is_match = hypothesis.is_fragment and _matches_fragment(reference.normalized_text, hypothesis.normalized_text)
    return 0.0 if is_match else _SUBSTITUTION_COST


def _matches_fragment(word: str, fragment: str) -> bool:
    return word.endswith(fragment[1:]) if fragment.startswith("-") else word.startswith(fragment[:-1])


def _build_operation(reference: _Word | None, hypothesis: _Word | None) -> EditOperation | None:
    """Return None for an unpaired empty word.

    An unpaired optional word is correct, and so counts as a reference word even if only the hypothesis has it.
    """
    if reference and hypothesis:
        is_correct = _compute_pair_cost(reference, hypothesis) == 0
        return EditOperation("correct" if is_correct else "substitution", reference.text, hypothesis.text)
    if reference and reference.text != EMPTY_WORD:
        is_optional = reference.gap_cost == _OPTIONAL_GAP_COST
        return EditOperation("correct" if is_optional else "deletion", reference.text, None)
    if hypothesis and hypothesis.text != EMPTY_WORD:
        is_optional = hypothesis.gap_cost == _OPTIONAL_GAP_COST
        return EditOperation("correct" if is_optional else "insertion", None, hypothesis.text)
    return None
