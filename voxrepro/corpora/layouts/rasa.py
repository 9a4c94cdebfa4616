"""Rasa's NLU training data: YAML files with the example sentences of each intent."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts import discovery
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError, describe_yaml_error

_SUFFIXES = (".yml", ".yaml")
_NLU_KEY_PATTERN = re.compile(r"""(^|[\r\n]) *["']?nlu["']? *:""")
_OTHER_ITEM_TYPES = {"synonym", "regex", "lookup"}  # these have no sentences
_MAX_KEY_OFFSET_BYTES = 2**24  # a file can have stories before its NLU data


def matches_format(corpus_path: Path) -> bool:
    return bool(discovery.find_listings(corpus_path, _SUFFIXES, _is_listing))


def find_listings(corpus_path: Path) -> list[Path]:
    """Return the NLU files at any depth. Of a Rasa project, only those in data/ are training data."""
    if corpus_path.is_file():
        return [corpus_path]
    directory = corpus_path / "data" if matches_format(corpus_path / "data") else corpus_path
    paths = sorted(path for path in discovery.walk_visible_files(directory) if path.lower().endswith(_SUFFIXES))
    return list(filter(_is_listing, map(directory.joinpath, paths)))


def _is_listing(path: Path) -> bool:
    head = discovery.read_head(path, _MAX_KEY_OFFSET_BYTES)
    return bool(_NLU_KEY_PATTERN.search(head)) and "intent" in head


def read_listing(listing_path: Path, columns: ColumnOverrides) -> Iterator[TableRow]:
    """Yield a row for each example. Nodes have line numbers, and keep an intent such as `007` as a string."""
    try:
        documents = list(YAML(typ="safe", pure=True).compose_all(read_text(listing_path)))
    except (YAMLError, RecursionError) as error:
        location, cause = describe_yaml_error(listing_path, error)
        raise UserError(f"{location} is not valid YAML ({cause}). Check the indentation and the quotes.") from None
    for document in documents:
        for key, items in document.value if isinstance(document, MappingNode) else []:
            if key.value == "nlu" and items.value:
                if not isinstance(items, SequenceNode):
                    raise _create_error(listing_path, items, "'nlu' is not a list. Start each item with '- intent:'.")
                for item in items.value:
                    yield from _read_item(listing_path, item)


def _read_item(path: Path, item: Node) -> Iterator[TableRow]:
    fields = _get_fields(path, item)
    if "intent" not in fields and fields.keys() & _OTHER_ITEM_TYPES:
        return
    intent = fields.get("intent")
    if not isinstance(intent, ScalarNode) or "examples" not in fields:
        raise _create_error(path, item, "the item lacks 'intent' or 'examples'. Add it, or correct its indentation.")
    for line_number, text in _read_examples(path, fields["examples"]):
        yield TableRow(path, line_number, {"text": text.strip(), "intent": intent.value.strip()})


def _read_examples(path: Path, examples: Node) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each example, from a block of lines or from a list with metadata."""
    if isinstance(examples, SequenceNode):
        for example in examples.value:
            text = example if isinstance(example, ScalarNode) else _get_fields(path, example).get("text")
            if not isinstance(text, ScalarNode):
                raise _create_error(path, example, "the example has no 'text'. Add it, or write 'examples: |'.")
            yield example.start_mark.line + 1, text.value
        return
    if not isinstance(examples, ScalarNode) or (examples.style or "").startswith(">"):
        raise _create_error(path, examples, "'examples' is not a block of lines. Write 'examples: |'.")
    for line_number, line in enumerate(examples.value.split("\n"), start=examples.start_mark.line + 2):
        if line.lstrip().startswith("-"):
            yield line_number, line.lstrip()[1:]
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UserError(f"{path}, line {line_number}: the example {line.strip()!r} has no '- ' before it. Add one.")


def _get_fields(path: Path, node: Node) -> dict[str, Node]:
    fields: dict[str, Node] = {}
    for key, value in node.value if isinstance(node, MappingNode) else []:
        if fields.setdefault(str(key.value), value) is not value:
            raise _create_error(path, key, f"the key {key.value!r} is repeated. Start each item with '- '.")
    return fields


def _create_error(path: Path, node: Node, message: str) -> UserError:
    return UserError(f"{path}, line {node.start_mark.line + 1}: {message}")


FORMAT = create_layout("Rasa NLU data", find_listings, read_listing, matches_format=matches_format)
