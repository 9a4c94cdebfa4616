"""Transcripts in NIST's notation as word lattices: `{ a / b c / @ }` is an alternation, and `@` the empty word."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from voxrepro.utils.errors import UserError

MAX_SEGMENT_WORDS = 2000  # alignment time is quadratic in the word count; an eval2000 segment has under 100
EMPTY_WORD = " "  # cannot collide with a word, since words are split at whitespace
START_NODE = 0

_BRACES = re.compile(r"([{}])")
_IGNORED_SUFFIX = re.compile(r"(?<!\\);.*|(?<=.)\*$")  # sclite ignores the tags after a semicolon, and a final asterisk


class Lattice(NamedTuple):
    """A directed acyclic graph with one word on each node. Nodes are in topological order, from START_NODE."""

    words: list[str]
    predecessors: list[list[int]]  # of each node
    final_nodes: list[int]


def uppercase_ascii(text: str) -> str:
    """Uppercase only the ASCII letters, as NIST's programs do."""
    return text.encode().upper().decode()


def build_linear_lattice(text: str) -> Lattice:
    """Return a lattice with a single path. NIST's notation in `text` is not interpreted."""
    words = text.split()
    predecessors = [[node] for node in range(len(words))]
    return Lattice([EMPTY_WORD, *words], [[], *predecessors], [len(words)])


def parse_lattice(text: str) -> Lattice:
    """Return the lattice of uppercased words. Raises ValueError for unbalanced braces or too many words."""
    words = [EMPTY_WORD]
    predecessors: list[list[int]] = [[]]
    frontier = [START_NODE]  # the predecessors of the next word
    # For each open brace: the frontier before it, and the last nodes of its completed alternatives.
    open_alternations: list[tuple[list[int], list[int]]] = []
    for token in _split_tokens(text):
        if token == "{":
            open_alternations.append((frontier, []))
        elif token == "/" and open_alternations:
            entry_nodes, exit_nodes = open_alternations[-1]
            exit_nodes.extend(frontier)
            frontier = entry_nodes
        elif token == "}":
            if not open_alternations:
                raise ValueError("a } has no matching {")
            _, exit_nodes = open_alternations.pop()
            frontier = list(dict.fromkeys(exit_nodes + frontier))
        else:
            word = uppercase_ascii(_IGNORED_SUFFIX.sub("", token).replace("\\;", ";"))
            words.append(EMPTY_WORD if word == "@" else word)
            predecessors.append(frontier)
            frontier = [len(words) - 1]
    if open_alternations:
        raise ValueError("a { has no matching }")
    word_count = len(words) - 1
    if word_count > MAX_SEGMENT_WORDS:
        raise ValueError(f"it has {word_count} words, which exceeds the limit of {MAX_SEGMENT_WORDS} words")
    return Lattice(words, predecessors, frontier)


@contextmanager
def annotate_parse_errors(source_location: str) -> Iterator[None]:
    """Convert the ValueError of a malformed transcript to a UserError that names `source_location`."""
    try:
        yield
    except ValueError as error:
        raise UserError(
            f"{source_location}: {error}. Correct the transcript, or split it into shorter segments."
        ) from None


def _split_tokens(text: str) -> list[str]:
    """Inside braces a slash is a token, with or without spaces around it. Outside them it is part of a word."""
    tokens: list[str] = []
    depth = 0
    for part in _BRACES.split(text):
        if part == "{":
            depth += 1
        elif part == "}":
            depth -= 1
        tokens += (part.replace("/", " / ") if depth else part).split()
    return tokens
