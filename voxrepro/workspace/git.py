"""Queries of a workspace's git repository."""

import subprocess
from pathlib import Path

# Files that a run itself rewrites.
_RESULT_PATHSPECS = (":!*dvc.lock", ":!metrics")


def run_git(root: Path, *arguments: str) -> str | None:
    """Return the output of a git command in `root`, or None if it fails, as it does outside a repository."""
    result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, encoding="utf-8", errors="replace")
    return None if result.returncode else result.stdout.strip()


def describe_commit(root: Path) -> str | None:
    """Return the hash of HEAD, with a remark if tracked code or settings differ from it. None if there is no commit."""
    commit = run_git(root, "rev-parse", "--short=12", "HEAD")
    if commit and run_git(root, "diff", "--name-only", "HEAD", "--", ".", *_RESULT_PATHSPECS):
        return f"{commit}, with uncommitted changes"
    return commit
