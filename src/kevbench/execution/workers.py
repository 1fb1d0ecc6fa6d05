"""Runs cells in local worker processes, so that a crash, a hang or a lack of memory costs one cell."""

import json
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import psutil

from kevbench.execution.jobs import Cargo, Cell, Lane, Report
from kevbench.execution.resources import usable_memory
from kevbench.store.records import CellOutput, Failure, TrialsSoFar

# One thread a cell keeps to the core budget, and makes results and times independent of --jobs.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("MKL", "NUMBA", "OMP", "OPENBLAS")}
_ONE_THREAD |= {"LOKY_MAX_CPU_COUNT": "1", "VECLIB_MAXIMUM_THREADS": "1"}
_START = """import json, sys
sys.path[:], *pipes = json.loads(sys.argv[1])
from kevbench.execution.worker_main import main
main(*pipes)"""
_WATCH_INTERVAL_S = 0.05
_LEAST_FREE_SHARE = 0.04


@dataclass(frozen=True)
class Limits:
    timeout_s: float | None = None
    memory_gb: float | None = None
    """For all of a machine's workers together."""


class _Stopped(Exception):
    """The message says why a cell's process had to end."""


class Worker:
    """One thread calls `run`; any may call `close`. The process starts with the first cell."""

    def __init__(
        self, crew: list["Worker"], limits: Limits, environment: Mapping[str, str] | None = None
    ) -> None:
        self.lane: Lane | None = None
        self._crew, self._limits, self._environment = crew, limits, environment or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_closed, self._resident = threading.Lock(), False, 0
        self._cargo = ""
        crew.append(self)

    def run(self, cell: Cell, cargo: Cargo, on_trials: Callable[[Report], None]) -> Report:
        started = time.perf_counter()
        try:
            if self._process is None or self._process.poll() is not None or self.lane != cell.lane:
                self._start(cell.lane)
            self._connection.send((cell, None if cell.cargo == self._cargo else cargo.inputs))
            self._connection.send_bytes(pickle.dumps(cargo.folds[cell.fold]))
            self._cargo, started = cell.cargo, time.perf_counter()
            while isinstance(news := self._receive(started), TrialsSoFar):
                on_trials(Report(cell.key, news))
            assert news is not None
            if isinstance(news, Failure) and (cell.lane.device == "cuda" or "MemoryError" in news.reason):
                # After such a failure the device or the heap may be unusable.
                self.stop()
        except (_Stopped, EOFError, ConnectionError) as error:
            reason = str(error) if isinstance(error, _Stopped) else self._cause_of_death()
            news = Failure(fold=cell.fold, reason=reason)
            self.stop()
        return Report(cell.key, news, time.perf_counter() - started)

    def stop(self) -> None:
        """Ends the process. The next cell starts another."""
        if self._process is not None:
            self._kill()
            self._connection.close()
            os.close(self._lifeline)
            self._process, self._resident = None, 0

    def close(self) -> None:
        """Fails the running cell, if there is one, and all later ones."""
        with self._lock:
            self._is_closed = True
        self._kill()

    def _kill(self) -> None:
        if process := self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, lane: Lane) -> None:
        self.stop()
        with self._lock:
            if self._is_closed:
                raise _Stopped("the run was stopped")
            (ours, theirs), (watched, self._lifeline) = socket.socketpair(), os.pipe()
            self._connection, self.lane, self._cargo = Connection(ours.detach()), lane, ""
            with theirs:
                self._process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-c",
                        _START,
                        json.dumps([list(map(str, sys.path)), theirs.fileno(), watched]),
                    ],
                    stdin=subprocess.DEVNULL,
                    # What a method prints is progress, not a result.
                    stdout=2,
                    env={**os.environ, **_ONE_THREAD, **self._environment},
                    pass_fds=(theirs.fileno(), watched),
                    start_new_session=True,
                )
            os.close(watched)
        self._receive(None)

    def _receive(self, started: float | None) -> TrialsSoFar | CellOutput | Failure | None:
        assert self._process
        timeout_s = self._limits.timeout_s
        while True:
            if started and timeout_s and time.perf_counter() - started > timeout_s:
                raise _Stopped(f"not finished after the time-out of {timeout_s:g} s")
            if self._connection.poll(_WATCH_INTERVAL_S):
                news: TrialsSoFar | CellOutput | Failure | None = self._connection.recv()
                return news
            if self._process.poll() is not None:
                raise EOFError
            self._check_memory(self._process.pid)

    def _check_memory(self, pid: int) -> None:
        """The largest worker gives way, before the system starts to swap or to kill."""
        with suppress(psutil.Error):
            self._resident = psutil.Process(pid).memory_info().rss
        sizes, machine = [worker._resident for worker in self._crew], psutil.virtual_memory()
        budget = self._limits.memory_gb * 1e9 if self._limits.memory_gb else 0.85 * usable_memory()
        is_short = machine.available < min(_LEAST_FREE_SHARE * machine.total, self._resident)
        if (sum(sizes) > budget or is_short) and self._resident == max(sizes):
            raise _Stopped(f"it ran out of memory, at {self._resident / 1e9:.1f} GB")

    def _cause_of_death(self) -> str:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        if code >= 0:
            return f"its process died with exit code {code}"
        hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
        return f"its process died of a signal ({signal.strsignal(-code)}){hint}"


class Schedule:
    """Deals cells to numbered slots. GPU cells come first, and one at a time, in slot 0.

    Slot 1 rests until they are done, as a GPU's driver needs a core of its own for its times to be fair.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._waiting: dict[Lane, deque[Cell]] = defaultdict(deque)
        for cell in cells:
            self._waiting[cell.lane].append(cell)
        self._lanes: dict[int, Lane] = {}
        self._lock, self._gpu_is_done = threading.Lock(), threading.Event()
        if all(lane.device != "cuda" for lane in self._waiting):
            self._gpu_is_done.set()

    def take(self, slot: int) -> Cell | None:
        if slot == 1:
            self._gpu_is_done.wait()
        with self._lock:
            on_gpu = [lane for lane in self._waiting if lane.device == "cuda"]
            if slot == 0 and not on_gpu:
                self._gpu_is_done.set()
            open_lanes = (
                on_gpu if slot == 0 and on_gpu else [lane for lane in self._waiting if lane not in on_gpu]
            )
            if not open_lanes:
                return None
            # Changing lane means a new process.
            if self._lanes.get(slot) not in open_lanes:
                busy = Counter(self._lanes.values())
                self._lanes[slot] = max(
                    open_lanes, key=lambda lane: len(self._waiting[lane]) / (busy[lane] + 1)
                )
            cell = self._waiting[lane := self._lanes[slot]].popleft()
            if not self._waiting[lane]:
                del self._waiting[lane]
            return cell

    def cancel(self) -> None:
        with self._lock:
            self._waiting.clear()
        self._gpu_is_done.set()


def run_locally(
    cells: Sequence[Cell], cargoes: Mapping[str, Cargo], jobs: int, limits: Limits
) -> Generator[Report, None, None]:
    """Yields news of the cells as it comes. Closing the generator stops every worker."""
    schedule, reports = Schedule(cells), queue.SimpleQueue[Report | BaseException | None]()
    crew: list[Worker] = []

    def serve(slot: int, worker: Worker) -> None:
        try:
            while cell := schedule.take(slot):
                reports.put(worker.run(cell, cargoes[cell.cargo], reports.put))
        except BaseException as error:
            reports.put(error)
        finally:
            worker.stop()
            reports.put(None)

    slots = range(min(jobs, len(cells)))
    threads = [
        threading.Thread(target=serve, args=(slot, Worker(crew, limits)), daemon=True) for slot in slots
    ]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            while report := reports.get():
                if isinstance(report, BaseException):
                    raise report
                yield report
    finally:
        schedule.cancel()
        for worker in crew:
            worker.close()
