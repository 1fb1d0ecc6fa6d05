"""A worker process's entry points. The runner is imported only once the threads have been limited."""

import importlib
import os
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from kevbench.runner.jobs import Cell, Finished
    from kevbench.runner.records import Failure

_THREAD_LIMITS = (
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def start() -> None:
    # One thread a cell keeps to the core budget, and makes results and times independent of --jobs.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    # Starting the process may already have loaded NumPy, which reads those variables only once.
    threadpool_limits(1)
    # What a method prints is progress, not a result.
    os.dup2(2, 1)
    # Imported now, so that it does not count against the first cell's time-out.
    importlib.import_module("kevbench.runner.cell")


def work(cell: "Cell") -> "Finished | Failure":
    from kevbench.runner.cell import run_cell

    return run_cell(cell)
