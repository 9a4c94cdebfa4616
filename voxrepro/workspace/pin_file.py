"""A corpus's pin: the tracked file that identifies the labels and recordings of a commit."""

from pydantic import Field

from voxrepro.config.base import Config, parse_config
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Corpus, Workspace
from voxrepro.workspace.yaml_editing import dump_yaml

_HEADER = b"# The data of this commit. Generated; do not edit. `voxrepro diff RECIPE` lists the rows that changed.\n"


class CorpusPin(Config):
    """The hashes of a corpus's files, and counts that make a change readable in review."""

    label_files: list[str]  # the MD5 of each label file that DVC watches
    all_files: str | None = None  # a hash of the labels and recordings; None until the fetch stage has read them
    counts: dict[str, dict[str, int]] = Field(default_factory=dict)


def read_pin(workspace: Workspace, corpus: Corpus) -> CorpusPin | None:
    if workspace.read_file(corpus.pin_path) is None:
        return None
    try:
        return parse_config(CorpusPin, workspace.read_yaml(corpus.pin_path), corpus.pin_path)
    except UserError:
        raise UserError(
            f"{corpus.pin_path} is damaged, or has a merge conflict. Restore it from git, or write it again from this "
            f"machine's copy of the corpus: voxrepro pin {corpus.name}"
        ) from None


def format_pin(pin: CorpusPin) -> bytes:
    return _HEADER + dump_yaml(pin.model_dump())
