"""Shortens the start of a worker, or of a command that does little besides importing libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived_imports() -> Iterator[None]:
    """Keep the garbage collector from scanning what the block imports, then or later.

    Modules live as long as the program, and scanning them again and again is a third of the time that
    importing scikit-learn and pandas takes. Everything made after the block is collected as usual.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
