"""The callback through which long jobs report progress without printing."""

from collections.abc import Callable

# Its arguments are the job's label, the amount completed, and the total if that is known.
ProgressCallback = Callable[[str, float, float | None], None]


def ignore_progress(label: str, completed: float, total: float | None) -> None:
    """Do nothing: the default `ProgressCallback`."""
