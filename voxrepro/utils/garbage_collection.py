"""Avoiding needless work of Python's cycle collector."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def disable_garbage_collector() -> Iterator[None]:
    """Suspend cycle collection in a block or a decorated function, and then restore its previous state."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def skip_collection_at_exit() -> None:
    """Leave the objects that are alive at exit to the operating system. Collecting torch's takes about a second."""
    atexit.register(_freeze_objects)


def _freeze_objects() -> None:
    # Triton, which torch's optimizers import, would list its frozen objects on standard error as leaks.
    if "triton" not in sys.modules:
        gc.freeze()
