"""Sampling sentences from a grammar, in a time that does not depend on how many it has."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from voxrepro.data.sentence_graph import FINAL_NODE, Arc, SentenceGraph, get_path_text

_CANDIDATE_COUNT = 16  # of a node's arcs, among which one that is not covered is preferred
_MAX_NUMBER_FRACTION = 0.5  # of the sentences; a large range must not displace the other intents

type _Edge = tuple[int, Arc]  # an arc with its source node


def sample_covering_sentences(graph: SentenceGraph, min_count: int, rng: random.Random) -> list[str]:
    """Return at least `min_count` sentences that together have every intent, slot value and word.

    Numbers are covered only as far as `min_count` allows. The remaining sentences are random.
    """
    sampler = _CoverageSampler(graph, rng)
    sentences = list(sampler.sample_uncovered(is_number=False))
    number_count = min(int(_MAX_NUMBER_FRACTION * min_count), max(min_count - len(sentences), 0))
    sentences += islice(sampler.sample_uncovered(is_number=True), number_count)
    sentences += sample_sentences(graph, min_count - len(sentences), rng)
    rng.shuffle(sentences)
    return sentences


def sample_sentences(graph: SentenceGraph, count: int, rng: random.Random) -> list[str]:
    """Return `count` sentences, of the intents in rotation, with a uniform choice at each later branch."""
    start_arcs = defaultdict(list)
    for arc in graph.nodes[graph.start_node]:
        start_arcs[arc.intent].append(arc)
    groups = rng.sample(list(start_arcs.values()), len(start_arcs))
    sentences: list[str] = []
    while len(sentences) < count:
        path = [rng.choice(groups[len(sentences) % len(groups)])]
        while path[-1].target != FINAL_NODE:
            if (arc := rng.choice(graph.nodes[path[-1].target])).is_sampled:
                path.append(arc)
        if text := get_path_text(path):
            sentences.append(text)
    return sentences


class _CoverageSampler:
    """A sampler of paths through an arc that no earlier path had an equivalent of."""

    def __init__(self, graph: SentenceGraph, rng: random.Random) -> None:
        self._start_node = graph.start_node
        self._rng = rng
        self._covered_keys: set[Hashable] = {""}
        self._incoming: dict[int, list[_Edge]] = defaultdict(list)
        self._outgoing: dict[int, list[_Edge]] = defaultdict(list)
        self._edges_by_key: dict[Hashable, list[_Edge]] = defaultdict(list)
        for node in range(graph.start_node, FINAL_NODE, -1):
            for arc in graph.nodes[node] if node == graph.start_node or node in self._incoming else ():
                if arc.is_sampled:
                    self._incoming[arc.target].append((node, arc))
                    self._outgoing[node].append((node, arc))
                    self._edges_by_key[_get_coverage_key(arc)].append((node, arc))

    def sample_uncovered(self, is_number: bool) -> Iterator[str]:
        """Yield sentences until the numbers, or all else, are covered."""
        for key, edges in self._rng.sample(list(self._edges_by_key.items()), len(self._edges_by_key)):
            if key not in self._covered_keys and _is_number(edges[0][1]) == is_number:
                path = [self._select_edge(edges)]
                while path[0][0] != self._start_node:
                    path.insert(0, self._select_edge(self._incoming[path[0][0]]))
                while (node := path[-1][1].target) != FINAL_NODE:
                    path.append(self._select_edge(self._outgoing[node]))
                if text := get_path_text([arc for _, arc in path]):
                    yield text

    def _select_edge(self, edges: Sequence[_Edge]) -> _Edge:
        candidates = self._rng.sample(edges, min(len(edges), _CANDIDATE_COUNT))
        edge = min(candidates, key=lambda edge: _get_coverage_key(edge[1]) in self._covered_keys)
        self._covered_keys.add(_get_coverage_key(edge[1]))
        return edge


def _get_coverage_key(arc: Arc) -> Hashable:
    return (arc.intent, arc.slots) if arc.intent or arc.slots else arc.text.strip()


def _is_number(arc: Arc) -> bool:
    text = arc.slots[0][1] if arc.slots else arc.text
    return not arc.intent and text.lstrip("-").replace(".", "").isdecimal()
