"""Compiling a graph of sentences to a deterministic automaton over a recognizer's tokens.

Whisper tokenizes each word by itself. So the graph first becomes a minimal automaton over words, and each word then
becomes the tokens of its likely spellings.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from voxrepro.data.sentence_graph import FINAL_NODE, SPACE, SentenceGraph
from voxrepro.data.text_normalization import fold_text
from voxrepro.tokenizer.base import END
from voxrepro.utils.errors import UserError

MAX_TRANSITION_COUNT = 3_000_000
_PUNCTUATED_SEPARATORS = (", ", "-")
_TERMINATORS = ("", ".", "?")
_MAX_ACRONYM_LENGTH = 3
_END_OF_SENTENCE = ""  # a word that leads to _FINAL_STATE
_FINAL_STATE = -1

# For each state, the next state by token. State 0 is the start, and follows END.
type Transitions = list[dict[int, int]]
type _Item = tuple[tuple[int, ...], int]  # the remaining tokens of a word, and the state of words that follows them


def compile_transitions(
    graph: SentenceGraph, prompt: Sequence[int], encode_text: Callable[[str], Sequence[int]]
) -> Transitions:
    """Return the automaton of `prompt`, a sentence of `graph` in any case and with some punctuation, and END."""
    words = _WordAutomaton(graph)

    @cache
    def encode_word(word: str, is_first: bool) -> list[tuple[int, ...]]:
        if word == _END_OF_SENTENCE:
            return [] if is_first else [(*encode_text(terminator), END) for terminator in _TERMINATORS]
        written = max(words.spellings[word])  # in lower case, if the grammar has it so
        forms = {*words.spellings[word], written.lower(), written.capitalize()}
        forms |= {written.upper()} if len(word) <= _MAX_ACRONYM_LENGTH else set()
        texts = [SPACE + form for form in sorted(forms)]
        texts += [] if is_first else [separator + written for separator in _PUNCTUATED_SEPARATORS]
        return [tuple(encode_text(text)) for text in texts]

    @cache
    def list_items(word_state: int, is_first: bool = False) -> list[_Item]:
        return [(tokens, target) for word, target in words.states[word_state] for tokens in encode_word(word, is_first)]

    # The subset construction. An item without tokens stands for all the items of its state.
    start = frozenset(((*prompt, *tokens), target) for tokens, target in list_items(words.start_state, is_first=True))
    subsets: list[frozenset[_Item]] = [start]
    indices: dict[frozenset[_Item], int] = {frozenset({((), _FINAL_STATE)}): 0}
    transitions: Transitions = []
    transition_count = 0
    for subset in subsets:
        items_by_token: dict[int, set[_Item]] = defaultdict(set)
        for item in subset:
            for tokens, target in [item] if item[0] else list_items(item[1]):
                items_by_token[tokens[0]].add((tokens[1:], target))
        transitions.append({})
        for token in sorted(items_by_token):
            if (next_subset := frozenset(items_by_token[token])) not in indices:
                indices[next_subset] = len(subsets)
                subsets.append(next_subset)
            transitions[-1][token] = indices[next_subset]
        _check_size(transition_count := transition_count + len(items_by_token))
    return transitions


class _WordAutomaton:
    """The minimal deterministic automaton of a graph's case-folded words."""

    def __init__(self, graph: SentenceGraph) -> None:
        self._graph = graph
        self._step_count = 0
        self._indices: dict[tuple[tuple[str, int], ...], int] = {}
        self._list_suffixes = cache(self._list_suffixes_uncached)
        self._add_state = cache(self._add_state_uncached)
        self.spellings: dict[str, set[str]] = defaultdict(set)  # of each word, as written
        self.start_state = self._add_state(frozenset({graph.start_node}))
        self.states = list(self._indices)  # the words of each state, with their next states

    def _add_state_uncached(self, nodes: frozenset[int]) -> int:
        """Return the state of the sentences' remainders from any of `nodes`, which are at the start of a word."""
        targets: dict[str, set[int]] = defaultdict(set)
        for spelling, target in self._iterate_words(nodes):
            targets[word := fold_text(spelling)].add(target)
            self.spellings[word].add(spelling)
        state = tuple(
            (word, self._add_state(frozenset(targets[word])) if word else _FINAL_STATE) for word in sorted(targets)
        )
        return self._indices.setdefault(state, len(self._indices))

    def _iterate_words(self, nodes: frozenset[int]) -> Iterator[tuple[str, int]]:
        stack = list(nodes)
        visited = set(nodes)
        while stack:
            node = stack.pop()
            if node == FINAL_NODE:
                yield _END_OF_SENTENCE, FINAL_NODE
            self._count_steps(len(suffixes := self._list_suffixes(node)))
            for word, target in suffixes:
                if word:
                    yield word, target
                elif target not in visited:
                    visited.add(target)
                    stack.append(target)

    def _list_suffixes_uncached(self, node: int) -> set[tuple[str, int]]:
        """Return each text from `node` to the next space or the end, with the node after that space."""
        suffixes = {("", FINAL_NODE)} if node == FINAL_NODE else set()
        for arc in self._graph.nodes[node]:
            rests = {("", arc.target)} if arc.text == SPACE else self._list_suffixes(arc.target)
            self._count_steps(len(rests))
            suffixes.update((arc.text.strip() + rest, target) for rest, target in rests)
        return suffixes

    def _count_steps(self, count: int) -> None:
        self._step_count += count
        _check_size(self._step_count)


def _check_size(count: int) -> None:
    if count > MAX_TRANSITION_COUNT:
        raise UserError(
            f"The grammar needs over {MAX_TRANSITION_COUNT:,} transitions between tokens. Put a space between adjacent "
            "lists, shorten the lists or the permutations, or train a model for each group of intents."
        )
