"""Exceptions that are shown to the user without a traceback."""

from pathlib import Path


class UserError(Exception):
    """Invalid input or settings. The message names the file or setting, the cause and the remedy."""


class MissingDownloadError(UserError):
    """A copy of a corpus lacks a freely available part, which the fetch stage downloads."""


def get_first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def describe_yaml_error(path: Path, error: Exception) -> tuple[str, str]:
    """Return the location of a YAML parser's `error`, with its line if it has one, and its cause."""
    mark = getattr(error, "problem_mark", None)
    location = f"{path}, line {mark.line + 1}" if mark else str(path)
    return location, getattr(error, "problem", None) or get_first_line(error)
