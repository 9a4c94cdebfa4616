"""YAML as nodes, which have line numbers and keep `on` and `007` as the text that was written."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError, describe_yaml_error

_QUOTING_REMEDY = "Put a template in double quotes if it starts with [ or {, or contains a colon and a space."


@dataclass(frozen=True)
class LocatedNode:
    """A node with accessors whose errors name its file and line."""

    path: Path
    node: Node
    name: str  # its key, or that of the list that it is in

    @classmethod
    def read_file(cls, path: Path) -> "LocatedNode":
        try:
            node = YAML(typ="safe", pure=True).compose(read_text(path))
        except (YAMLError, RecursionError) as error:
            location, cause = describe_yaml_error(path, error)
            raise UserError(f"{location}: invalid YAML ({cause}). Check the indentation. {_QUOTING_REMEDY}") from None
        if node is None:
            raise UserError(f"{path} is empty. Write 'language' and 'intents' in it.")
        return cls(path, node, "the file")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, MappingNode)

    @property
    def is_null(self) -> bool:
        return isinstance(self.node, ScalarNode) and str(self.node.tag).endswith(":null")

    def create_error(self, message: str) -> UserError:
        return UserError(f"{self.path}, line {self.node.start_mark.line + 1}: {message}")

    def get_text(self) -> str:
        if not isinstance(self.node, ScalarNode):
            raise self.create_error(f"{self.name} has a list or a mapping in place of text. {_QUOTING_REMEDY}")
        return str(self.node.value)

    def get_items(self) -> list["LocatedNode"]:
        if not (isinstance(self.node, SequenceNode) or self.is_null):
            raise self.create_error(f"{self.name} is not a list. Start each of its items with '- '.")
        return [LocatedNode(self.path, item, self.name) for item in self.node.value if not self.is_null]

    def get_texts(self) -> list[str]:
        """Return the text of a scalar, or of each item of a list."""
        items = self.get_items() if isinstance(self.node, SequenceNode) or self.is_null else [self]
        return [item.get_text() for item in items]

    def get_known_fields(self, required: Collection[str], optional: Collection[str] = ()) -> dict[str, "LocatedNode"]:
        """Return a mapping's values. Any unknown key is an error."""
        fields = self.get_fields(required, optional)
        known_keys = [*required, *optional]
        if name := next((name for name in fields if name not in known_keys), None):
            raise fields[name].create_error(
                f"the key {name!r} is unknown in {self.name}, which takes only {', '.join(map(repr, known_keys))}. "
                "Correct its name or its indentation."
            )
        return fields

    def get_fields(self, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, "LocatedNode"]:
        """Return a mapping's values. An unknown key is an error only if it resembles a `required` or `optional` one."""
        if not (self.is_mapping or self.is_null):
            raise self.create_error(f"{self.name} is not a mapping. Write its entries as 'key: value'.")
        fields: dict[str, LocatedNode] = {}
        inherited: dict[str, LocatedNode] = {}
        for key_node, value_node in self.node.value if self.is_mapping else []:
            key = LocatedNode(self.path, key_node, f"a key of {self.name}")
            name = key.get_text()
            value = LocatedNode(self.path, value_node, repr(name))
            matches = difflib.get_close_matches(name, [*required, *optional], 1, cutoff=0.8)
            if matches not in ([], [name]):
                raise key.create_error(f"the key {name!r} is unknown. Did you mean {matches[0]!r}?")
            if name == "<<":
                for source in value.get_items() if isinstance(value_node, SequenceNode) else [value]:
                    if source.node.start_mark.index <= key_node.start_mark.index < source.node.end_mark.index:
                        raise key.create_error("the merge key '<<' refers to a mapping that contains it. Remove it.")
                    inherited = source.get_fields() | inherited  # in a list, the first has precedence
            elif fields.setdefault(name, value) is not value:
                raise key.create_error(f"the key {name!r} is repeated. Keep one, or start a new item with '- '.")
        fields = inherited | fields
        if missing_key := next((name for name in required if name not in fields), None):
            raise self.create_error(f"{self.name} lacks the key {missing_key!r}. Add it, or correct its indentation.")
        return fields
