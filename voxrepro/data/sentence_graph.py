"""A grammar as an acyclic automaton over text, whose size follows its templates and not its number of sentences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import regex

from voxrepro.config.base import Config
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.data.text_normalization import clean_text, fold_text

GRAPH_FILE = "sentences.json"
FINAL_NODE = 0
SPACE = " "
MAX_ARC_COUNT = 500_000

# Punctuation is not spoken, and a hyphen separates words. The marks in 21.5, 7:30, a.m and -5 are kept.
_SEPARATOR_PATTERN = regex.compile(r"""(?<!\w)[.,:]|[.,:](?!\w)|[?!;¿¡…"«»“”„\u2013\u2014_]|(?<=\w)-|-(?!\d)""")
_FRAGMENT_PATTERN = regex.compile(r"\s+|\S+")


class GraphSizeError(Exception):
    """An automaton exceeds its size limit."""


class Arc(NamedTuple):
    """A transition. An arc from the start node has an intent, and its `slots` are defaults for that intent."""

    target: int
    text: str = ""  # SPACE, or a word or a part of one
    slots: tuple[tuple[str, str], ...] = ()  # each type with its filler
    intent: str = ""
    is_sampled: bool = True  # false for another spelling of the same speech, such as 12 for twelve


class SentenceGraph(Config):
    """The arcs of each node. The last node is the start, and every arc leads to a lower index."""

    language: str | None = None
    nodes: tuple[tuple[Arc, ...], ...]

    @property
    def base_language(self) -> str:
        """The language without its region, which is English unless the grammar states one."""
        return (self.language or "en").partition("-")[0]

    @property
    def start_node(self) -> int:
        return len(self.nodes) - 1

    def parse_sentence(self, text: str) -> Semantics | None:
        """Return the semantics of the first path that spells `text`, ignoring case and punctuation, or None."""
        sentence = f" {fold_text(normalize_spelling(text))} "
        stack: list[tuple[int, int, tuple[Arc, ...]]] = [(self.start_node, 1, ())]
        visited = set()
        while stack:
            node, position, path = stack.pop()
            if node == FINAL_NODE and position >= len(sentence) - 1:
                return get_path_semantics(path)
            if (node, position) in visited:
                continue
            visited.add((node, position))
            for arc in reversed(self.nodes[node]):
                if sentence.startswith(fragment := fold_text(arc.text), position):
                    stack.append((arc.target, position + len(fragment), (*path, arc)))
                elif arc.text == SPACE == sentence[position - 1]:  # consecutive spaces count as one
                    stack.append((arc.target, position, (*path, arc)))
        return None

    def select_sentences(self, semantics: Semantics) -> "SentenceGraph | None":
        """Return the graph of the sentences that have exactly `semantics`, or None if there is none."""
        builder = GraphBuilder()

        @cache
        def select_paths(node: int, missing: tuple[Entity, ...], defaults: tuple[Entity, ...]) -> int | None:
            if node == FINAL_NODE:
                return FINAL_NODE if missing == defaults else None
            arcs = []
            for arc in self.nodes[node]:
                counts = Counter(missing)
                counts.subtract(_fold_slots(arc.slots))
                spoken_types = dict(arc.slots)
                remaining_defaults = tuple(entity for entity in defaults if entity.type not in spoken_types)
                if min(counts.values(), default=0) >= 0:
                    target = select_paths(arc.target, tuple(counts.elements()), remaining_defaults)
                    arcs += [] if target is None else [arc._replace(target=target)]
            return builder.add_node(arcs) if arcs else None

        slots = _fold_slots((entity.type, entity.filler) for entity in semantics.entities)
        start_arcs = [
            arc._replace(target=target)
            for arc in self.nodes[self.start_node]
            if arc.intent == semantics.intent
            and (target := select_paths(arc.target, slots, _fold_slots(arc.slots))) is not None
        ]
        return builder.build_graph(start_arcs, self.language) if start_arcs else None


class GraphBuilder:
    """A builder of a graph from its end. Nodes with equal arcs are merged, so sentences share their suffixes."""

    def __init__(self) -> None:
        self._indices: dict[tuple[Arc, ...], int] = {(): FINAL_NODE}
        self._arc_count = 0
        self.max_lengths = [0]  # of the text from each node to the end, in characters other than spaces

    def add_node(self, arcs: Iterable[Arc]) -> int:
        """Return the index of the node with `arcs`, of which there is at least one."""
        node = tuple(dict.fromkeys(arcs))
        if node not in self._indices:
            self._arc_count += len(node)
            if self._arc_count > MAX_ARC_COUNT:
                raise GraphSizeError
            self.max_lengths.append(max(len(arc.text.strip()) + self.max_lengths[arc.target] for arc in node))
        return self._indices.setdefault(node, len(self._indices))

    def add_choice(self, targets: Sequence[int]) -> int:
        return targets[0] if len(set(targets)) == 1 else self.add_node(map(Arc, targets))

    def add_text(self, text: str, target: int) -> int:
        """Return a node from which `text`, without its punctuation, leads to `target`."""
        for fragment in reversed(_split_fragments(text)):
            target = self.add_node([Arc(target, fragment)])
        return target

    def build_graph(self, start_arcs: Iterable[Arc], language: str | None) -> SentenceGraph:
        return SentenceGraph.model_construct(language=language, nodes=(*self._indices, tuple(start_arcs)))


def normalize_spelling(text: str) -> str:
    """Return the words of `text` as a graph spells them, separated by single spaces."""
    return " ".join("".join(_split_fragments(text)).split())


def get_path_text(path: Sequence[Arc]) -> str:
    return " ".join("".join(arc.text for arc in path).split())


def get_path_semantics(path: Sequence[Arc]) -> Semantics:
    """Return the intent, the spoken slots in order, and the default of each other slot."""
    slots = [slot for arc in path[1:] for slot in arc.slots]
    spoken_types = dict(slots)
    slots += [slot for slot in path[0].slots if slot[0] not in spoken_types]
    return Semantics(path[0].intent, tuple(Entity(*slot) for slot in slots))


def _split_fragments(text: str) -> list[str]:
    text = _SEPARATOR_PATTERN.sub(SPACE, clean_text(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return [fragment.strip() or SPACE for fragment in _FRAGMENT_PATTERN.findall(text)]


def _fold_slots(slots: Iterable[tuple[str, str]]) -> tuple[Entity, ...]:
    return tuple(sorted(Entity(*slot).fold_filler() for slot in slots))
