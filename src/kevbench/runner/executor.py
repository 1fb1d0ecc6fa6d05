"""Runs cells in local processes. A crash or a time-out loses only its own cell."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import NamedTuple

from loky.backend import get_context
from pebble import ProcessExpired, ProcessPool

from kevbench.runner import worker
from kevbench.runner.jobs import Cell, Finished
from kevbench.runner.records import Failure, describe_error


class Outcome(NamedTuple):
    cell: Cell
    result: Finished | Failure
    seconds: float


class _Lane(NamedTuple):
    """Cells that may share a worker. Keeping users' modules apart shows which cells ran which code."""

    own_modules: tuple[Path, ...]
    device: str


class _Running(NamedTuple):
    cell: Cell
    lane: _Lane
    pool: ProcessPool
    started: float


def run_cells(cells: Iterable[Cell], jobs: int, timeout: float | None) -> Generator[Outcome, None, None]:
    """Yields each cell's outcome as it finishes. Closing the generator stops every worker."""
    waiting: dict[_Lane, deque[Cell]] = defaultdict(deque)
    for cell in cells:
        waiting[_Lane(cell.own_modules, cell.device)].append(cell)
    running: dict[Future[Finished | Failure], _Running] = {}
    pools: list[ProcessPool] = []

    def submit(lane: _Lane, pool: ProcessPool) -> None:
        cell = waiting[lane].popleft()
        future = pool.schedule(worker.work, [cell], timeout=timeout)
        running[future] = _Running(cell, lane, pool, time.perf_counter())

    try:
        while running or any(waiting.values()):
            while len(running) < jobs and (lane := _neediest_lane(waiting, running.values())):
                # loky's processes, unlike the standard library's, do not rerun the user's script.
                pools.append(ProcessPool(1, initializer=worker.start, context=get_context("loky")))
                submit(lane, pools[-1])
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                cell, lane, pool, started = running.pop(future)
                if waiting[lane]:
                    submit(lane, pool)
                else:
                    pool.stop()
                yield Outcome(cell, _result(future, cell, timeout), time.perf_counter() - started)
    finally:
        for pool in pools:
            pool.stop()
        for pool in pools:
            pool.join()


def _neediest_lane(waiting: dict[_Lane, deque[Cell]], running: Iterable[_Running]) -> _Lane | None:
    workers = Counter(job.lane for job in running)
    gpu_is_busy = any(lane.device == "cuda" for lane in workers)
    open_lanes = [
        lane for lane, cells in waiting.items() if cells and not (gpu_is_busy and lane.device == "cuda")
    ]
    return max(open_lanes, key=lambda lane: len(waiting[lane]) / (workers[lane] + 1), default=None)


def _result(future: Future[Finished | Failure], cell: Cell, timeout: float | None) -> Finished | Failure:
    try:
        return future.result()
    except TimeoutError:
        reason = f"not finished after the time-out of {timeout:g} s"
    except ProcessExpired as error:
        reason = f"its process died with exit code {error.exitcode}"
    except Exception as error:
        reason = describe_error(error)
    return Failure(fold=cell.fold.number, reason=reason)
