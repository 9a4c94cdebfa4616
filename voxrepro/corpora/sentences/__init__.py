"""Reading sentences without recordings as a grammar: HassIL's templates, or the rows of a table of text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from voxrepro.corpora.sentences.builder import MAX_SENTENCE_LENGTH, SIZE_ERROR, SpellingGraphBuilder
from voxrepro.corpora.sentences.templates import FILE_KEYS, compile_templates
from voxrepro.corpora.sentences.yaml_nodes import LocatedNode
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.data.sentence_graph import FINAL_NODE, Arc, GraphSizeError, SentenceGraph, normalize_spelling
from voxrepro.utils.errors import UserError

_UNSPACED_LANGUAGES = ("zh", "yue", "ja", "th", "lo", "km", "my")


def build_sentence_graph(
    template_paths: Sequence[Path], examples: Sequence[tuple[str, Utterance]] = (), language: str | None = None
) -> SentenceGraph:
    """Return the grammar of the HassIL files and of `examples`, which are a table's rows, each with its location.

    `language` applies if no file states one.
    """
    files = [LocatedNode.read_file(path).get_fields(optional=FILE_KEYS) for path in template_paths]
    language = _read_language(files) or language
    builder = SpellingGraphBuilder(language)
    start_arcs = [*compile_templates(files, builder), *_compile_examples(examples, builder)]
    if not start_arcs:
        raise UserError(f"{template_paths[0]} has no 'intents'. Add them, or give the directory of all the files.")
    return builder.build_graph(start_arcs, language)


def _read_language(files: Sequence[Mapping[str, LocatedNode]]) -> str | None:
    nodes = [fields["language"] for fields in files if "language" in fields]
    languages = [node.get_text().lower().replace("_", "-") for node in nodes]
    for node, language in zip(nodes, languages, strict=True):
        if not re.fullmatch(r"[a-z]{2,3}(-\w+)*", language):
            raise node.create_error(f"'language' is {node.get_text()!r}. Give its code, such as en or pt-BR.")
        if language.partition("-")[0] in _UNSPACED_LANGUAGES:
            raise node.create_error(
                f"{language} is written without spaces, which a grammar needs between words. Train on recordings."
            )
        if language != languages[0]:
            raise node.create_error(f"'language' is {language}, and {languages[0]} in {nodes[0].path}. Use one.")
    return languages[0] if languages else None


def _compile_examples(examples: Sequence[tuple[str, Utterance]], builder: SpellingGraphBuilder) -> Iterator[Arc]:
    """Yield the start arcs of the sentences, in which a slot takes any filler that its type has in some sentence.

    A slot whose filler is not in its sentence is fixed.
    """
    splits = [(location, utterance, *_split_sentence(utterance)) for location, utterance in examples]
    fillers: dict[str, dict[str, None]] = defaultdict(dict)
    for _, _, parts, _ in splits:
        for entity in (part for part in parts if isinstance(part, Entity)):
            fillers[entity.type][entity.filler] = None
    slot_nodes: dict[tuple[str, int], int] = {}

    def add_slot(slot_type: str, target: int) -> int:
        if (slot_type, target) not in slot_nodes:
            arcs = [Arc(builder.add_phrase(text, target), slots=((slot_type, text),)) for text in fillers[slot_type]]
            slot_nodes[slot_type, target] = builder.add_node(arcs)
        return slot_nodes[slot_type, target]

    for location, utterance, parts, fixed_slots in splits:
        node = FINAL_NODE
        try:
            for part in reversed(parts):
                node = add_slot(part.type, node) if isinstance(part, Entity) else builder.add_phrase(part, node)
        except GraphSizeError:
            raise UserError(f"{location}: {SIZE_ERROR}") from None
        if not 0 < builder.max_lengths[node] <= MAX_SENTENCE_LENGTH:
            raise UserError(f"{location}: a sentence needs words, and at most {MAX_SENTENCE_LENGTH} characters.")
        yield Arc(node, slots=fixed_slots, intent=utterance.intent)


def _split_sentence(utterance: Utterance) -> tuple[list[str | Entity], tuple[tuple[str, str], ...]]:
    """Return the text as plain parts and slots, and the slots that are not in it. Longer fillers are located first."""
    text = utterance.text
    located = [entity for entity in utterance.entities if entity.start is not None]
    spans = {(entity.start or 0, entity.end or 0): entity for entity in located}
    fixed_slots = []
    for entity in sorted(utterance.entities, key=lambda entity: -len(entity.filler)):
        if entity.start is None:
            matches = re.finditer(rf"(?<!\w){re.escape(entity.filler)}(?!\w)", text, re.IGNORECASE)
            free = (
                match for match in matches if all(match.end() <= start or end <= match.start() for start, end in spans)
            )
            if normalize_spelling(entity.filler) and (match := next(free, None)):
                spans[match.span()] = entity
            else:
                fixed_slots.append((entity.type, entity.filler))
    parts: list[str | Entity] = []
    position = 0
    for (start, end), entity in sorted(spans.items()):
        parts += [text[position:start], entity]
        position = end
    return [*parts, text[position:]], tuple(fixed_slots)
