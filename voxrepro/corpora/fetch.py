"""Downloading corpora to the cache."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import RootModel

from voxrepro.config.base import parse_config, read_yaml
from voxrepro.config.recipe import InputType
from voxrepro.corpora import get_format
from voxrepro.utils.cache import get_cache_directory
from voxrepro.utils.download import RemoteFile, install_remote_file
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback

CATALOG_PATH = Path(__file__).with_name("downloads.yaml")


def list_downloads(format_name: str, input_type: InputType) -> list[RemoteFile]:
    """Return the files to download. For text input the archives are omitted, since they contain only recordings."""
    restriction = get_format(format_name).facts.download_restriction
    if restriction or format_name not in _read_catalog():
        reason = restriction or f"A corpus of the format '{format_name}' has no URL"
        raise UserError(f"{reason}, so it cannot be downloaded for you. Pass your copy: --corpus PATH")
    remote_files = _read_catalog()[format_name]
    return [remote_file for remote_file in remote_files if input_type == "audio" or not remote_file.unpack]


def install_downloads(remote_files: Iterable[RemoteFile], format_name: str, progress: ProgressCallback) -> None:
    cache_directory = get_cache_directory()
    for remote_file in remote_files:
        install_remote_file(remote_file, cache_directory / "downloads", cache_directory / format_name, progress)


def download_missing_files(format_name: str, corpus_path: Path, progress: ProgressCallback) -> None:
    """Download the freely available part that a user's copy lacks, to the cache and not to `corpus_path`."""
    if get_format(format_name).needs_download(corpus_path):
        install_downloads(_read_catalog()[format_name], format_name, progress)


def _read_catalog() -> dict[str, list[RemoteFile]]:
    return parse_config(RootModel[dict[str, list[RemoteFile]]], read_yaml(CATALOG_PATH), CATALOG_PATH).root
