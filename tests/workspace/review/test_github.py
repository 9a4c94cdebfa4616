"""Publishing a review, to a mock of GitHub's API on the loopback interface."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from voxrepro.workspace.review.github import publish_review

MARKER = "<!-- voxrepro review -->\n"


class CommentHandler(BaseHTTPRequestHandler):
    """Lists one comment on each page. A comment's id is its index plus one."""

    def handle_request(self):
        comments = self.server.comments
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        page = int(self.path.partition("?page=")[2] or 0)
        if self.command != "GET" and self.headers["Authorization"] != "Bearer writable":
            self.send_error(403)
            return
        if (self.command, self.path) == ("POST", "/repos/lab/speech/issues/7/comments"):
            comments.append({"id": len(comments) + 1, "user": {"login": "github-actions[bot]"}} | body)
        elif self.command == "PATCH":
            comments[int(self.path.removeprefix("/repos/lab/speech/issues/comments/")) - 1] |= body
        self.send_response(200)
        if page + 1 < len(comments):
            self.send_header("Link", f'<http://127.0.0.1:{self.server.server_port}/?page={page + 1}>; rel="next"')
        self.end_headers()
        self.wfile.write(json.dumps(comments[page : page + 1]).encode())

    do_GET = do_POST = do_PATCH = handle_request


@pytest.fixture(name="comments")
def serve_comments(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), CommentHandler) as server:
        server.comments = [
            {"id": 1, "user": {"login": "author"}, "body": MARKER + "pasted"},
            {"id": 2, "user": {"login": "github-actions[bot]"}, "body": "coverage"},
        ]
        (tmp_path / "event.json").write_text('{"pull_request": {"number": 7}}')
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GITHUB_REPOSITORY", "lab/speech")
        monkeypatch.setenv("GITHUB_TOKEN", "writable")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.comments
        server.shutdown()


def test_second_review_replaces_the_first_and_no_other_comment(comments):
    publish_review("| row |\n" * 10_000)
    assert len(comments[2]["body"]) < 65_536
    publish_review("second")
    assert [comment["body"] for comment in comments] == [MARKER + "pasted", "coverage", MARKER + "second"]


def test_review_of_a_fork_is_in_the_summary(comments, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "read-only")
    publish_review("table")
    assert len(comments) == 2
    assert (tmp_path / "summary.md").read_text() == "table\n"
