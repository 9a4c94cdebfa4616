"""A thin workspace's GitHub Actions workflow, and the file that tells it where to install voxrepro from."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from voxrepro.utils.generated_text import append_checksum, is_replaceable
from voxrepro.workspace.environment import IS_WHEEL, PACKAGE_DIRECTORY
from voxrepro.workspace.git import run_git
from voxrepro.workspace.template import TEMPLATE_DIRECTORY

WORKFLOW_FILE = ".github/workflows/review.yml"
SOURCE_FILE = ".github/voxrepro-source.txt"

_SOURCE_HEADER = """\
# Where the review workflow installs voxrepro from, since it is not on PyPI. One line, in either form:
#   voxrepro @ git+https://HOST/OWNER/voxrepro@COMMIT
#   ./vendor/voxrepro-VERSION-py3-none-any.whl
"""


def build_workflow_files(root: Path) -> dict[Path, bytes]:
    """Return those of the two files that are absent or unedited. A known source is not replaced by an unknown one."""
    texts = {root / WORKFLOW_FILE: (TEMPLATE_DIRECTORY / WORKFLOW_FILE).read_text(encoding="utf-8")}
    if (url := find_source_url()) or not (root / SOURCE_FILE).exists():
        texts[root / SOURCE_FILE] = _SOURCE_HEADER + (f"voxrepro @ {url}\n" if url else "")
    return {path: append_checksum(text, "# {}").encode() for path, text in texts.items() if is_replaceable(path)}


def find_source_url() -> str | None:
    """Return the git URL of the running voxrepro: where it was installed from, or its clone's origin."""
    if IS_WHEEL:
        origin = json.loads(distribution("voxrepro").read_text("direct_url.json") or "{}")
        return format_source_url(origin.get("url"), origin.get("vcs_info", {}).get("commit_id"))
    clone = PACKAGE_DIRECTORY.parent
    if not (clone / ".git").exists():
        return None
    # The last commit that the origin has too, which is HEAD unless the clone has commits of its own.
    commit = run_git(clone, "merge-base", "HEAD", "@{upstream}") or run_git(clone, "rev-parse", "HEAD")
    return format_source_url(run_git(clone, "remote", "get-url", "origin"), commit)


def format_source_url(remote_url: str | None, commit: str | None) -> str | None:
    """Return the HTTPS form of a git remote's URL, without its credentials. A local path gives None."""
    url = urlsplit(re.sub(r"^(\w+@[\w.-]+):/?", r"ssh://\1/", remote_url or ""))
    if not (commit and url.hostname and url.scheme in ("https", "ssh")):
        return None
    host = url.netloc.rpartition("@")[2] if url.scheme == "https" else url.hostname
    return f"git+https://{host}{url.path}@{commit}"
