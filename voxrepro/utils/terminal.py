"""What commands and stages write to standard error: log lines, a progress bar, and errors without a traceback."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback

log = logging.getLogger(__name__)

# Without a terminal, a line is logged after both this time and this fraction of a job.
_PROGRESS_LOG_INTERVAL_SECONDS = 30
_PROGRESS_LOG_FRACTION = 0.1
_SIGINT_EXIT_STATUS = 130
_LOGGER_NAMES = ("voxrepro", "stages")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up for each record, since a progress bar replaces it with a stream that prints above it.
        print(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def handle_user_errors() -> Iterator[None]:
    """Log to standard error, and convert a `UserError`, an `OSError` or Ctrl-C to a message and an exit status."""
    for name in _LOGGER_NAMES:
        logger = logging.getLogger(name)
        logger.handlers = [_StderrHandler(logging.INFO)]
        logger.propagate = False
        logger.setLevel(logging.DEBUG)
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # the reader closed the pipe, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"Error: {error}. Check the free space and the permissions, then run again.")
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        sys.exit(_SIGINT_EXIT_STATUS)


@contextmanager
def copy_log_to_file(path: Path) -> Iterator[None]:
    """Append every log line to `path` with its time, including the debug lines and the error that ends the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for name in _LOGGER_NAMES:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    except Exception as error:
        log.debug("Error: %s", error, exc_info=not isinstance(error, UserError))
        raise
    finally:
        for name in _LOGGER_NAMES:
            logging.getLogger(name).removeHandler(handler)
        handler.close()


def suppress_info_logs() -> None:
    for name in _LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.WARNING)


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar with the remaining time, or logs periodically if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield _create_progress_logger()
        return
    from rich import console, progress  # slow to import, and the fastest commands show no bar

    columns = [progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:]]
    with progress.Progress(*columns, console=console.Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task_id = bar.add_task("", visible=False)

        def update_bar(label: str, completed: float, total: float | None) -> None:
            if completed < bar.tasks[0].completed:  # a new job, which needs a new speed estimate
                bar.reset(task_id)
            bar.update(task_id, description=label, completed=completed, total=total, visible=True)

        yield update_bar


def _create_progress_logger() -> ProgressCallback:
    last_log_time = time.monotonic()
    last_fraction = 0.0

    def log_progress(label: str, completed: float, total: float | None) -> None:
        nonlocal last_log_time, last_fraction
        if not total or time.monotonic() - last_log_time < _PROGRESS_LOG_INTERVAL_SECONDS:
            return
        if abs(completed / total - last_fraction) >= _PROGRESS_LOG_FRACTION:
            last_log_time = time.monotonic()
            last_fraction = completed / total
            log.info("%s: %.0f%% done", label, 100 * last_fraction)

    return log_progress
