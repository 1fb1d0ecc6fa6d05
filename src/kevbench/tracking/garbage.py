"""Saves the garbage collector's time in steps that make very many objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Collect garbage once after a block or function, instead of many times during it.

    Otherwise the collector takes a sixth of the time of importing MLflow and drawing figures.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
