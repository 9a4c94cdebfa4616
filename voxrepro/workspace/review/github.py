"""Publishing a review from a GitHub Actions job: in the job's summary, and as one comment on its pull request."""

import json
import logging
import os
from pathlib import Path

import requests

from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_COMMENT_MARKER = "<!-- voxrepro review -->\n"
_COMMENT_AUTHOR = "github-actions[bot]"
_MAX_COMMENT_LENGTH = 60_000  # GitHub's limit is 65,536 characters
_TIMEOUT_SECONDS = 30


def publish_review(markdown: str) -> None:
    """Write the summary and the comment. A fork's token cannot comment, so a failed comment is only a warning."""
    with Path(_get_variable("GITHUB_STEP_SUMMARY")).open("a", encoding="utf-8") as file:
        file.write(markdown + "\n")
    event = json.loads(Path(_get_variable("GITHUB_EVENT_PATH")).read_bytes())
    if "pull_request" not in event:
        return
    if len(markdown) > _MAX_COMMENT_LENGTH:  # cut between rows, where no code span is open
        markdown = markdown[:_MAX_COMMENT_LENGTH].rpartition("\n")[0] + "\n\nThe job's summary has the other rows."
    try:
        _write_comment(int(event["pull_request"]["number"]), _COMMENT_MARKER + markdown)
    except requests.RequestException as error:
        log.warning(f"The review is only in the job's summary, as is normal for a fork. The comment failed: {error}")


def _write_comment(pull_request_number: int, body: str) -> None:
    issues_url = f"{_get_variable('GITHUB_API_URL')}/repos/{_get_variable('GITHUB_REPOSITORY')}/issues"
    comments_url = f"{issues_url}/{pull_request_number}/comments"
    with requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {_get_variable('GITHUB_TOKEN')}"
        comment_id = _find_comment(session, comments_url)
        method, url = ("PATCH", f"{issues_url}/comments/{comment_id}") if comment_id else ("POST", comments_url)
        session.request(method, url, json={"body": body}, timeout=_TIMEOUT_SECONDS).raise_for_status()


def _find_comment(session: requests.Session, comments_url: str) -> int | None:
    """Return the id of an earlier review. Anyone can write the marker, so the author has to match too."""
    page_url: str | None = f"{comments_url}?per_page=100"
    while page_url:
        response = session.get(page_url, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        for comment in response.json():
            if (comment["user"] or {}).get("login") == _COMMENT_AUTHOR and comment["body"].startswith(_COMMENT_MARKER):
                return int(comment["id"])
        page_url = response.links.get("next", {}).get("url")
    return None


def _get_variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UserError(f"--github needs the environment variable {name}. Outside GitHub Actions, omit --github.")
    return value
