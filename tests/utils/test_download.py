"""Downloads and archive extraction, against a loopback server with injected failure_modes."""

import hashlib
import io
import random
import subprocess
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.utils.loopback_server import ERROR_PAGE, Server
from voxrepro import UserError
from voxrepro.config.base import read_yaml
from voxrepro.corpora.fetch import CATALOG_PATH
from voxrepro.utils import download
from voxrepro.utils.download import RemoteFile, install_remote_file
from voxrepro.version import __version__

BODY = random.Random(0).randbytes(600_000)


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAY_SECONDS", (0, 0))


def serve_file(server, name="a.bin", body=BODY, **fields):
    server.files[name] = body
    return RemoteFile(url=server.get_url(name), checksum=f"md5:{hashlib.md5(body).hexdigest()}", **fields)


def install_file(remote_file, root):
    install_remote_file(remote_file, root / "downloads", root / "corpus")
    return root / "corpus" / remote_file.name


def write_download(root, name, content):
    path = root / "downloads" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def build_tar(*member_names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar_file:
        for name in member_names:
            tar_file.addfile(tarfile.TarInfo(name), io.BytesIO())
    return buffer.getvalue()


def build_zip(*member_names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zip_file:
        for name in member_names:
            zip_file.writestr(name, "content")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("failure_modes", "request_count"),
    [([], 1), (["cut", "cut"], 3), (["cut", "ignore range"], 2), ([503, 429], 3), (["cut", "redirect"], 3)],
)
def test_download_completes_after_transient_failures(tmp_path, server, failure_modes, request_count):
    server.failure_modes = list(failure_modes)
    assert install_file(serve_file(server), tmp_path).read_bytes() == BODY
    assert len(server.ranges) == request_count


def test_failed_download_resumes_and_completed_download_sends_no_request(tmp_path, server):
    remote_file = serve_file(server)
    server.failure_modes = ["cut", 404]
    with pytest.raises(UserError, match=r"HTTP 404.*save it as .*downloads.a\.bin"):
        install_file(remote_file, tmp_path)
    assert not (tmp_path / "corpus" / "a.bin").exists()
    assert install_file(remote_file, tmp_path).read_bytes() == BODY
    assert int(server.ranges[-1].removeprefix("bytes=").rstrip("-")) > 200_000
    install_file(remote_file, tmp_path)
    assert len(server.ranges) == 3


def test_connection_error_names_the_path_for_a_manual_download(tmp_path):
    with Server() as stopped_server:
        remote_file = serve_file(stopped_server)
    with pytest.raises(UserError, match=r"the connection failed.*save it as"):
        install_file(remote_file, tmp_path)


def test_concurrent_installs_share_one_request(tmp_path, server):
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(install_file, [serve_file(server)] * 2, [tmp_path] * 2))
    assert [path.read_bytes() for path in paths] == [BODY] * 2
    assert len(server.ranges) == 1


def test_partial_file_with_every_byte_is_finalized(tmp_path, server):
    write_download(tmp_path, "a.bin.partial", BODY)
    assert install_file(serve_file(server), tmp_path).read_bytes() == BODY


def test_response_with_wrong_checksum_is_discarded(tmp_path, server):
    remote_file = serve_file(server)
    server.files["a.bin"] = b"<html>Please log in</html>"
    with pytest.raises(UserError, match="does not have the checksum"):
        install_file(remote_file, tmp_path)
    server.files["a.bin"] = BODY
    assert install_file(remote_file, tmp_path).read_bytes() == BODY


def test_manual_download_is_used_only_if_its_checksum_matches(tmp_path, server):
    write_download(tmp_path, "a.bin", BODY[:-1])
    with pytest.raises(UserError, match="does not have the checksum"):
        install_file(serve_file(server), tmp_path)
    download_path = write_download(tmp_path, "a.bin", BODY)
    blob_id = subprocess.check_output(["git", "hash-object", download_path], text=True).strip()
    assert (
        install_file(RemoteFile(url=server.get_url("a.bin"), checksum=f"git:{blob_id}"), tmp_path).read_bytes() == BODY
    )
    assert server.ranges == []


def test_free_space_is_checked_before_the_request(tmp_path, server):
    with pytest.raises(UserError, match="too little free space"):
        install_file(serve_file(server, size=2**60), tmp_path)
    assert server.ranges == []


@pytest.mark.parametrize("name", ["devel.jsonl", "test.jsonl"])
def test_catalog_checksums_match_the_slurp_release(tmp_path, server, shared_data, name):
    entry = next(entry for entry in read_yaml(CATALOG_PATH)["slurp"] if entry["url"].endswith(name))
    server.files[name] = (shared_data / "slurp" / name).read_bytes()
    remote_file = RemoteFile(url=server.get_url(name), checksum=entry["checksum"], size=entry.get("size"))
    assert install_file(remote_file, tmp_path).read_bytes() == server.files[name]


@pytest.mark.parametrize("status", [429, 503])
def test_retries_are_limited(tmp_path, server, status):
    server.failure_modes = [status] * 9
    with pytest.raises(UserError, match=rf"HTTP {status}.*save it as"):
        install_file(serve_file(server), tmp_path)
    assert len(server.ranges) == 3


def test_status_416_does_not_finalize_an_incomplete_file(tmp_path, server):
    server.failure_modes = ["cut", 416]
    with pytest.raises(UserError, match="does not have the checksum"):
        install_file(serve_file(server), tmp_path)
    assert install_file(serve_file(server), tmp_path).read_bytes() == BODY


def test_requests_name_voxrepro_as_the_user_agent(tmp_path, server):
    install_file(serve_file(server), tmp_path)
    assert server.user_agents == [f"voxrepro/{__version__}"]


@pytest.mark.parametrize(("header", "expected_delay"), [("60", 60), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", 0)])
def test_retry_after_sets_the_delay(tmp_path, server, monkeypatch, header, expected_delay):
    delays = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=delays.append))
    server.failure_modes = [429]
    server.retry_after = header
    assert install_file(serve_file(server), tmp_path).read_bytes() == BODY
    assert delays == [expected_delay]


@pytest.mark.parametrize("failure_mode", ["page", "unsized page"])
@pytest.mark.parametrize("partial_size", [0, 10, 300_000])
def test_error_page_with_status_200_preserves_the_partial_file(tmp_path, server, failure_mode, partial_size):
    partial_path = write_download(tmp_path, "a.bin.partial", BODY[:partial_size])
    remote_file = serve_file(server, size=len(BODY))
    server.failure_modes = [failure_mode] * 4
    with pytest.raises(UserError, match=f"has {len(ERROR_PAGE)} bytes, and 600000 were expected.*Run again"):
        install_file(remote_file, tmp_path)
    assert partial_path.read_bytes() == BODY[:partial_size]
    assert install_file(remote_file, tmp_path).read_bytes() == BODY


def test_only_the_listed_directories_are_extracted(tmp_path, server):
    install_file(serve_file(server, "a.tar.gz", build_tar("./keep/1", "other/2"), unpack=["keep"]), tmp_path)
    assert sorted(path.name for path in (tmp_path / "corpus").rglob("*")) == ["1", "keep"]


def test_tar_with_path_traversal_is_rejected(tmp_path, server):
    remote_file = serve_file(server, "a.tar.gz", build_tar("keep/1", "keep/../../../escaped"), unpack=["keep"])
    with pytest.raises(UserError, match="cannot be extracted safely"):
        install_file(remote_file, tmp_path)
    assert not list(tmp_path.rglob("escaped"))
    assert not list((tmp_path / "corpus").iterdir())


def test_zip_with_path_traversal_stays_in_the_output_directory(tmp_path, server):
    install_file(serve_file(server, "a.zip", build_zip("keep/1", "keep/../../../escaped"), unpack=["keep"]), tmp_path)
    assert list(tmp_path.rglob("escaped")) == [tmp_path / "corpus/keep/escaped"]


@pytest.mark.parametrize(("url_path", "file_name"), [("a.zip?download=1", "a.zip"), ("a.zip/content", "content")])
def test_archive_type_is_independent_of_the_url_suffix(tmp_path, server, url_path, file_name):
    install_file(serve_file(server, url_path, build_zip("keep/1"), unpack=["keep"]), tmp_path)
    assert (tmp_path / "corpus/keep/1").read_text() == "content"
    assert (tmp_path / "downloads" / file_name).is_file()
