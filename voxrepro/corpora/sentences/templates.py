"""Compiling the sentence templates of HassIL files. The library parses each template, and never enumerates them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from hassil import expression as syntax
from hassil.errors import HassilError
from hassil.parse_expression import parse_sentence
from hassil.parser import ParseError
from hassil.sample import sample_expression

from voxrepro.corpora.sentences.builder import MAX_SENTENCE_LENGTH, SIZE_ERROR, SpellingGraphBuilder
from voxrepro.corpora.sentences.slot_lists import ListValue, list_numbers, read_context, read_list_values
from voxrepro.corpora.sentences.yaml_nodes import LocatedNode
from voxrepro.data.sentence_graph import FINAL_NODE, SPACE, Arc, GraphSizeError, normalize_spelling
from voxrepro.data.text_normalization import clean_text

FILE_KEYS = ("language", "intents", "lists", "expansion_rules", "skip_words", "settings")
_BLOCK_KEYS = ("slots", "lists", "expansion_rules", "requires_context", "excludes_context")
_MAX_UNNAMED_VALUE_COUNT = 1000  # the expansions of one list value that has no `out`
_MAX_PERMUTATION_SIZE = 10
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}

type _Fields = Mapping[str, LocatedNode]


class _Definitions(NamedTuple):
    """The lists and the expansion rules of a scope. A list that several files define has the values of all."""

    lists: Mapping[str, Sequence[LocatedNode]]
    rules: _Fields

    def add_scope(self, scopes: Sequence[_Fields]) -> "_Definitions":
        lists = defaultdict(list)
        rules = dict(self.rules)
        for fields in scopes:
            for name, definition in fields["lists"].get_fields().items() if "lists" in fields else ():
                lists[name].append(definition)
            rules |= fields["expansion_rules"].get_fields() if "expansion_rules" in fields else {}
        return _Definitions({**self.lists, **lists}, rules)


def compile_templates(files: Sequence[_Fields], builder: SpellingGraphBuilder) -> Iterator[Arc]:
    """Yield a start arc for each block of sentences. `files` have the top-level fields, and share their definitions."""
    definitions = _Definitions({}, {}).add_scope(files)
    skip_words = [text for fields in files if "skip_words" in fields for text in fields["skip_words"].get_texts()]

    def add_skip_words(target: int) -> int:
        phrases = [builder.add_phrase(f" {text} ", target) for text in skip_words]
        return builder.add_choice([target, builder.add_choice(phrases)]) if phrases else target

    for fields in files:
        for key, node in fields.items():
            if key not in FILE_KEYS and node.is_mapping and "data" in node.get_fields():
                raise node.create_error(f"the intent {key!r} is outside 'intents'. Indent it under that key.")
        for intent, node in fields["intents"].get_fields().items() if "intents" in fields else ():
            blocks = node.get_known_fields(["data"])["data"].get_items()
            if not (intent.strip() and blocks):
                raise node.create_error(f"the intent {intent!r} has no name or no sentences. Add them, or remove it.")
            for block in blocks:
                block_fields = block.get_fields(["sentences"], _BLOCK_KEYS)
                compiler = _BlockCompiler(builder, definitions.add_scope([block_fields]), block_fields)
                try:
                    target = add_skip_words(compiler.add_sentences(add_skip_words(FINAL_NODE)))
                except GraphSizeError:
                    raise block.create_error(SIZE_ERROR) from None
                slots = block_fields["slots"].get_fields() if "slots" in block_fields else {}
                defaults = tuple((name, text) for name, value in slots.items() for text in value.get_texts())
                yield Arc(target, slots=defaults, intent=clean_text(intent))


class _BlockCompiler:
    """A compiler of one item of an intent's `data`. Each method returns a node whose paths lead to `target`."""

    def __init__(self, builder: SpellingGraphBuilder, definitions: _Definitions, fields: _Fields) -> None:
        self._builder = builder
        self._definitions = definitions
        self._sentences = fields["sentences"]
        self._required_context = read_context(fields.get("requires_context"))
        self._excluded_context = read_context(fields.get("excludes_context"))
        self._open_references: list[str] = []
        self._nodes: dict[tuple[int, int], int | None] = {}  # by the identity of an expression, and the target
        self._parse_template = cache(_parse_template)  # which also keeps those identities valid
        self._read_list_values = cache(read_list_values)

    def add_sentences(self, target: int) -> int:
        nodes = []
        max_lengths = self._builder.max_lengths
        for source in self._sentences.get_items():
            try:
                node = self._add_expression(self._parse_template(source), source, target)
            except GraphSizeError:
                raise source.create_error(SIZE_ERROR) from None
            except RecursionError:
                raise source.create_error("the template is nested too deeply. Flatten its rules.") from None
            if node is not None and max_lengths[node] == max_lengths[target]:
                raise source.create_error("the sentence has no words. Write some, or remove it.")
            if node is not None and max_lengths[node] > MAX_SENTENCE_LENGTH:
                raise source.create_error(f"the sentence can have over {MAX_SENTENCE_LENGTH} characters. Shorten it.")
            nodes.append(node)
        if (node := self._add_choice(nodes)) is None:
            raise self._sentences.create_error(
                "there is no sentence here, or none whose lists have a value for its context. Add one."
            )
        return node

    def _add_expression(self, expression: syntax.Expression, source: LocatedNode, target: int) -> int | None:
        """Return None if the expression needs a list that has no value in this block's context."""
        if (key := (id(expression), target)) not in self._nodes:
            match expression:
                case syntax.Alternative(items=items):
                    node = self._add_choice([self._add_expression(item, source, target) for item in items])
                case syntax.Permutation(items=items):
                    node = self._add_permutation(items, source, target)
                case syntax.Sequence(items=items):
                    node = self._add_sequence(items, source, target)
                case syntax.RuleReference() | syntax.ListReference():
                    node = self._add_reference(expression, source, target)
                case _:
                    node = self._add_sequence([expression], source, target)
            self._nodes[key] = node
        return self._nodes[key]

    def _add_choice(self, nodes: Sequence[int | None]) -> int | None:
        targets = [node for node in nodes if node is not None]
        return self._builder.add_choice(targets) if targets else None

    def _add_sequence(self, items: Sequence[syntax.Expression], source: LocatedNode, target: int) -> int | None:
        parts: list[str | syntax.Expression] = []
        for item in items:  # adjacent words are joined, since a number may have several
            if isinstance(item, syntax.TextChunk):
                parts.append(f"{parts.pop() if parts and isinstance(parts[-1], str) else ''}{item.text}")
            else:
                parts.append(item)
        for part in reversed(parts):
            if isinstance(part, str):
                target = self._builder.add_phrase(part, target)
            elif (node := self._add_expression(part, source, target)) is None:
                return None
            else:
                target = node
        return target

    def _add_permutation(self, items: Sequence[syntax.Expression], source: LocatedNode, target: int) -> int | None:
        @cache
        def add_items(indices: frozenset[int]) -> int | None:
            nodes = [
                self._add_expression(items[index], source, rest)
                for index in sorted(indices)
                if (rest := add_items(indices - {index})) is not None
            ]
            return self._add_choice(nodes) if indices else target

        if len(items) > _MAX_PERMUTATION_SIZE:
            raise source.create_error(f"a permutation has over {_MAX_PERMUTATION_SIZE} parts. Fix the order of some.")
        return add_items(frozenset(range(len(items))))

    def _add_reference(
        self, reference: syntax.RuleReference | syntax.ListReference, source: LocatedNode, target: int
    ) -> int | None:
        name = (
            f"<{reference.rule_name}>" if isinstance(reference, syntax.RuleReference) else f"{{{reference.list_name}}}"
        )
        if name in self._open_references:
            cycle = " -> ".join([*self._open_references[self._open_references.index(name) :], name])
            raise source.create_error(f"{name} refers to itself ({cycle}). Write out each repetition.")
        self._open_references.append(name)
        if isinstance(reference, syntax.ListReference):
            node = self._add_list(reference, source, target)
        else:
            rule = _find_definition(self._definitions.rules, name, "expansion_rules", source)
            node = self._add_expression(self._parse_template(rule), rule, target)
        self._open_references.pop()
        return node

    def _add_list(self, reference: syntax.ListReference, source: LocatedNode, target: int) -> int | None:
        if bounds := reference.get_inline_range():
            values = list_numbers(source, *bounds)
        else:
            definitions = _find_definition(self._definitions.lists, f"{{{reference.list_name}}}", "lists", source)
            values = [value for definition in definitions for value in self._read_list_values(definition)]
            if not values:
                raise definitions[0].create_error(f"the list {reference.list_name!r} has no values. Add some.")
        arcs = [
            Arc(node, slots=() if reference.is_capture else ((clean_text(reference.slot_name), clean_text(filler)),))
            for value in filter(self._matches_context, values)
            for filler, node in self._add_value(value, target)
            if node is not None
        ]
        return self._builder.add_node(arcs) if arcs else None

    def _add_value(self, value: ListValue, target: int) -> Iterator[tuple[str, int | None]]:
        """Yield each filler of `value`, with the node at which its words start."""
        if not normalize_spelling(value.template):
            raise value.source.create_error("the list has a value without words. Write some, or remove it.")
        if not re.search(r"[][(){}<>|]", value.template):
            yield value.filler or value.template.strip(), self._builder.add_phrase(value.template, target)
        elif value.filler:
            yield value.filler, self._add_expression(self._parse_template(value.source), value.source, target)
        else:
            for text in _expand_template(self._parse_template(value.source), value.source):
                yield text, self._builder.add_phrase(text, target)

    def _matches_context(self, value: ListValue) -> bool:
        """A key that the value lacks would come from the device, such as its area, and so restricts nothing."""
        for key, texts in value.context.items():
            if (required := self._required_context.get(key)) and set(required).isdisjoint(texts):
                return False
            if set(self._excluded_context.get(key, ())).intersection(texts):
                return False
        return True


def _find_definition[Definition](
    definitions: Mapping[str, Definition], reference: str, section: str, source: LocatedNode
) -> Definition:
    if (name := reference[1:-1]) in definitions:
        return definitions[name]
    if matches := difflib.get_close_matches(name, definitions, 1):
        remedy = f"Did you mean {matches[0]!r}?"
    elif section == "lists" and name in ("name", "area", "floor"):
        remedy = "Home Assistant fills it from your home, so write its values there."
    else:
        remedy = "Define it there."
    raise source.create_error(f"{reference} is not under '{section}'. {remedy}")


def _parse_template(source: LocatedNode) -> syntax.Expression:
    text = source.get_text()
    expected_brackets = []
    for character in re.sub(r"\\.", "", text):  # the library names no cause
        if character in _CLOSING_BRACKETS:
            expected_brackets.append(_CLOSING_BRACKETS[character])
        elif character in _CLOSING_BRACKETS.values() and expected_brackets[-1:] != [character]:
            cause = f"where {expected_brackets[-1]!r} is expected" if expected_brackets else "that closes nothing"
            raise source.create_error(f"{text!r} has a {character!r} {cause}. Correct its brackets.")
        elif character in _CLOSING_BRACKETS.values():
            expected_brackets.pop()
    if expected_brackets:
        raise source.create_error(f"{text!r} lacks a closing {expected_brackets[-1]!r}. Add it.")
    try:
        return parse_sentence(text).expression
    except (ParseError, AssertionError):
        raise source.create_error(f"{text!r} is not a valid template. Put each | and ; in its own brackets.") from None


def _expand_template(expression: syntax.Expression, source: LocatedNode) -> list[str]:
    try:
        texts = list(islice(sample_expression(expression), _MAX_UNNAMED_VALUE_COUNT + 1))
    except (HassilError, ValueError):  # for a reference to a rule or a list
        texts = []
    if not 0 < len(texts) <= _MAX_UNNAMED_VALUE_COUNT:
        raise source.create_error(
            "this value is a template with references or many expansions. Give it 'in' and 'out'."
        )
    return [SPACE.join(text.split()) for text in texts if text.strip()]
