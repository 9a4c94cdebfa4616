"""Digests that tie the files of a model directory to one run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from voxrepro.config.model_files import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE
from voxrepro.utils.errors import UserError

_NETWORK_FILES = (WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE)


def compute_digests(directory: Path, subdirectory: str = "", names: Sequence[str] = _NETWORK_FILES) -> dict[str, str]:
    """Return the digest of each of `names` that is in `subdirectory`, by its path relative to `directory`."""
    paths = [Path(subdirectory, name) for name in names]
    return {path.as_posix(): digest for path in paths if (digest := compute_digest(directory / path))}


def compute_digest(path: Path) -> str | None:
    """Return a digest that reformatting a JSON file does not change, or None for a file that is missing or damaged.

    That of weights is the checksum in their header, which loading verifies. Weights that a user has saved have none.
    """
    try:
        if path.name == WEIGHTS_FILE:
            with safe_open(path, "numpy") as file:
                return (file.metadata() or {}).get("crc32")
        content = path.read_bytes()
        if path.suffix == ".json":
            values = json.loads(content)
            content = json.dumps({**values, "format_version": None}, sort_keys=True).encode()
    except (OSError, SafetensorError, ValueError, TypeError):
        return None
    return hashlib.sha256(content).hexdigest()[:16]


def verify_digests(directory: Path, digests: Mapping[str, str], source_name: str) -> None:
    """Raise UserError if a file in `directory` differs from the digest that the file `source_name` has for it.

    A file that is missing or damaged is left for its loader to report.
    """
    names = [name for name, digest in digests.items() if compute_digest(directory / name) not in (digest, None)]
    if names:
        raise create_mixed_runs_error(directory, source_name, ", ".join(names))


def create_mixed_runs_error(directory: Path, source_name: str, other_names: str) -> UserError:
    return UserError(
        f"{directory / source_name} does not match {other_names}: they are from different training runs, or one was "
        f"edited or damaged. Copy the whole directory from one run. {describe_restore_command(directory)}"
    )


def describe_restore_command(directory: Path) -> str:
    return f"After a failed or unfinished training in a workspace, run: voxrepro restore {directory.name}"
