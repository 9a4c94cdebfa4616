"""Checksummed, resumable downloads, and archive extraction. Only complete files are renamed to their final paths."""

import hashlib
import logging
import shutil
import tarfile
import time
import zipfile
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from pydantic import BaseModel, Field
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from voxrepro.utils.atomic import replace_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback, ignore_progress
from voxrepro.version import __version__

log = logging.getLogger(__name__)

RETRY_DELAY_SECONDS = (1.0, 3.0, 10.0)  # between attempts that receive no new bytes, unless Retry-After is longer
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**16
# Zenodo has rejected the default User-Agent of requests with HTTP 403.
_HEADERS = {"User-Agent": f"voxrepro/{__version__}", "Accept-Encoding": "identity"}


class RemoteFile(BaseModel, frozen=True, extra="forbid"):
    """A downloadable file or archive with its expected checksum: one entry of corpora/downloads.yaml."""

    url: str
    checksum: str = Field(pattern=r"^(md5|sha256|git):[0-9a-f]+$")
    size: int | None = None  # in bytes
    unpack: tuple[str, ...] = ()  # the directories to extract, if it is an archive

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class _SizeMismatchError(requests.RequestException):
    """The response has status 200 and is not the file, as with a maintenance or login page."""

    def __init__(self, actual_size: int | str, expected_size: int) -> None:
        super().__init__(f"the response has {actual_size} bytes, and {expected_size} were expected")


def install_remote_file(
    remote_file: RemoteFile,
    download_directory: Path,
    output_directory: Path,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Copy the file, or extract the archive, to `output_directory`. The download stays in `download_directory`."""
    download_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(download_directory / f".{remote_file.name}.lock"):
        if all((output_directory / name).exists() for name in remote_file.unpack or [remote_file.name]):
            return
        download_path = download_directory / remote_file.name
        if not download_path.exists():
            _download_file(remote_file, download_path, progress)
        elif not _matches_checksum(download_path, remote_file.checksum):
            raise UserError(
                f"{download_path} does not have the checksum {remote_file.checksum}. Delete it or replace it."
            )
        if remote_file.unpack:
            log.info("Extracting %s. The archive can be deleted afterwards.", download_path)
            _extract_archive(download_path, remote_file.unpack, output_directory)
        else:
            with replace_file_atomically(output_directory / remote_file.name) as temporary_path:
                shutil.copyfile(download_path, temporary_path)


def _download_file(remote_file: RemoteFile, download_path: Path, progress: ProgressCallback) -> None:
    remedy = f"Run again, or download it manually and save it as {download_path}"
    directory = download_path.parent
    partial_path = download_path.with_name(f"{download_path.name}.partial")
    partial_path.touch()
    if remote_file.size and shutil.disk_usage(directory).free < remote_file.size - partial_path.stat().st_size:
        raise UserError(
            f"{directory} has too little free space for {remote_file.size:,} bytes. Free some, or set VOXREPRO_CACHE."
        )
    try:
        _transfer_with_retries(remote_file, partial_path, progress)
    except requests.RequestException as error:
        raise UserError(f"{remote_file.url} could not be downloaded ({_describe_failure(error)}). {remedy}") from None
    if not _matches_checksum(partial_path, remote_file.checksum):
        partial_path.unlink()
        raise UserError(
            f"{remote_file.url} returned a file that does not have the checksum {remote_file.checksum}. {remedy}"
        )
    partial_path.replace(download_path)


def _describe_failure(error: requests.RequestException) -> str:
    if isinstance(error, _SizeMismatchError):
        return str(error)
    return "the connection failed" if error.response is None else f"HTTP {error.response.status_code}"


def _transfer_with_retries(remote_file: RemoteFile, partial_path: Path, progress: ProgressCallback) -> None:
    remaining_delays = list(RETRY_DELAY_SECONDS)
    max_received_size = partial_path.stat().st_size
    while True:
        try:
            return _transfer_missing_bytes(remote_file, partial_path, progress)
        except requests.RequestException as error:
            received_size = partial_path.stat().st_size
            if received_size > max_received_size:
                remaining_delays = list(RETRY_DELAY_SECONDS)
                max_received_size = received_size
            if not remaining_delays or not _is_retryable(error):
                raise
            delay = max(remaining_delays.pop(0), _parse_retry_after(error.response))
            log.info("The download of %s failed. Retrying in %.0f seconds.", remote_file.name, delay)
            time.sleep(delay)


def _parse_retry_after(response: requests.Response | None) -> float:
    """Return the delay in seconds from the Retry-After header, or 0 if it is absent or invalid."""
    with suppress(InvalidHeader):
        return 0 if response is None else Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    return 0


def _is_retryable(error: requests.RequestException) -> bool:
    if error.response is None:
        return True
    status_code = error.response.status_code
    return status_code >= HTTPStatus.INTERNAL_SERVER_ERROR or status_code == HTTPStatus.TOO_MANY_REQUESTS


def _transfer_missing_bytes(remote_file: RemoteFile, partial_path: Path, progress: ProgressCallback) -> None:
    """Append to `partial_path`. No response changes the bytes that it already has."""
    initial_size = partial_path.stat().st_size
    headers = _HEADERS | ({"Range": f"bytes={initial_size}-"} if initial_size else {})
    with requests.get(remote_file.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the server has no more bytes; the checksum verifies that the file is complete
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        position = initial_size if is_resumed else 0  # a server that ignores Range sends the file from its start
        expected_size = None if is_resumed else remote_file.size
        content_length = response.headers.get("Content-Length")
        if expected_size and content_length not in (None, str(expected_size)):
            raise _SizeMismatchError(str(content_length), expected_size)
        with partial_path.open("ab") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk[max(initial_size - position, 0) :])
                position += len(chunk)
                progress(f"Downloading {remote_file.name}", position, remote_file.size)
            if expected_size and position != expected_size:  # the response had no Content-Length
                file.truncate(initial_size)
                raise _SizeMismatchError(position, expected_size)


def _matches_checksum(path: Path, checksum: str) -> bool:
    algorithm, expected_digest = checksum.split(":")
    hasher = hashlib.new("sha1" if algorithm == "git" else algorithm, usedforsecurity=False)
    if algorithm == "git":
        hasher.update(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest() == expected_digest


def _extract_archive(archive_path: Path, directory_names: tuple[str, ...], output_directory: Path) -> None:
    def is_selected(member_name: str) -> bool:
        return any(PurePosixPath(member_name).is_relative_to(prefix) for prefix in directory_names)

    temporary_directory = output_directory / f".{archive_path.name}.partial"
    shutil.rmtree(temporary_directory, ignore_errors=True)
    try:
        if tarfile.is_tarfile(archive_path):  # by content, since a mirror's URL may have any suffix
            with tarfile.open(archive_path) as tar_file:
                members = (member for member in tar_file if is_selected(member.name))
                tar_file.extractall(temporary_directory, members, filter="data")
        else:
            with zipfile.ZipFile(archive_path) as zip_file:  # it strips path components that leave the directory
                zip_file.extractall(temporary_directory, [name for name in zip_file.namelist() if is_selected(name)])
        if missing_names := [name for name in directory_names if not (temporary_directory / name).is_dir()]:
            raise UserError(
                f"{archive_path} contains no directory {missing_names[0]}. Extract it manually and pass that path."
            )
        for name in directory_names:
            if not (output_directory / name).exists():
                (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (temporary_directory / name).rename(output_directory / name)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{archive_path} cannot be extracted safely ({error}). Download it from another source."
        ) from None
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
