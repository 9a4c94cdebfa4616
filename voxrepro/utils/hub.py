"""Resolution of a model reference: a local directory, or a repository on the Hugging Face Hub."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from voxrepro.utils.errors import UserError, get_first_line

_REPOSITORY_PATTERN = re.compile(r"(?P<scheme>hf://)?(?P<repository>\w[\w.-]*/[\w.-]+)(?:@(?P<revision>.+))?")
_COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")
# Of SpeechBrain's SLU models. Their other files include Python code, which is never downloaded.
_SPEECHBRAIN_FILES = ["hyperparams.yaml", "model.ckpt", "hubert.ckpt", "tokenizer.ckpt", "tokenizer_58_unigram.model"]
_MODEL_FILE_PATTERNS = ["*.json", "*.safetensors", "fingerprints.parquet", "README.md", *_SPEECHBRAIN_FILES]
_IGNORED_FILE_PATTERNS = ["*.fp32*", "adapter.*"]  # a second copy of a Whisper's weights, and the adapters of MMS


def is_exported_file(model: str) -> bool:
    """Return whether `model` names an ONNX file, which need not exist, and not a directory or a repository."""
    return model.lower().endswith(".onnx") and not model.startswith("hf://") and not Path(model).expanduser().is_dir()


def resolve_model_directory(model: str, base_directory: Path = Path()) -> Path:
    """Return the local directory of `model`, after downloading it if it is a Hub repository.

    `models/x` is never requested from the Hub if `base_directory` contains `models`, and `hf://owner/name` always is.
    """
    match = _match_repository(model, base_directory)
    if not match:
        model_directory = base_directory / Path(model).expanduser()
        if not model_directory.is_dir():
            raise UserError(
                f"{model_directory} is not a directory. Pass a model directory, such as models/slurp_direct."
            )
        return model_directory
    try:
        return _download_snapshot(match["repository"], match["revision"])
    except Exception as error:  # the errors of the Hub's HTTP client do not derive from OSError
        raise UserError(
            f"'{model}' is not a local directory, and cannot be fetched from the Hugging Face Hub. Check the name and "
            f"the network connection. Cause: {get_first_line(error)}"
        ) from None


def pin_revision(model: str, base_directory: Path) -> str:
    """Return a repository as `hf://owner/name@commit`, and the path of a directory unchanged."""
    match = _match_repository(model, base_directory)
    if not match:
        return model
    commit = resolve_model_directory(model, base_directory).name  # a snapshot directory is named by its commit
    return f"hf://{match['repository']}@{commit}"


def _match_repository(model: str, base_directory: Path) -> re.Match[str] | None:
    match = _REPOSITORY_PATTERN.fullmatch(model)
    if match and not match["scheme"] and (base_directory / model).parent.exists():
        return None
    return match


def _download_snapshot(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download  # slow to import

    download = partial(snapshot_download, allow_patterns=_MODEL_FILE_PATTERNS, ignore_patterns=_IGNORED_FILE_PATTERNS)
    try:
        return Path(download(repository, revision=revision))
    except Exception:
        # Offline, huggingface-hub 1.33 falls back to its cache for a branch, but for a commit only if the cache also
        # has the repository's file listing, which a cached snapshot can lack.
        if revision and _COMMIT_PATTERN.fullmatch(revision):
            with suppress(OSError):
                return Path(download(repository, revision=revision, local_files_only=True))
        raise
