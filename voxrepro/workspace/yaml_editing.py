"""Editing the user's YAML files, with their comments and layout kept."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from voxrepro.workspace.layout import Workspace


def load_editable_yaml(workspace: Workspace, path: Path) -> Any:
    workspace.read_yaml(path)  # for its error messages
    return parse_editable_yaml(workspace.read_file(path) or b"")


def parse_editable_yaml(content: bytes) -> Any:
    return _create_yaml().load(content) or CommentedMap()


def dump_yaml(document: Any) -> bytes:
    text = io.StringIO()
    _create_yaml().dump(document, text)
    return text.getvalue().encode()


def edit_setting(workspace: Workspace, path: Path, keys: list[str], value: object) -> Workspace:
    """Return the workspace with one value of the file at `path` changed, as a pending edit."""
    document = section = load_editable_yaml(workspace, path)
    for key in keys[:-1]:
        section = section[key]
    section[keys[-1]] = value
    return workspace.add_pending_files({path: dump_yaml(document)})


def _create_yaml() -> YAML:
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml
