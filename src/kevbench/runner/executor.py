"""Runs cells on this machine's cores and its GPU."""

import queue
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Mapping, Sequence

from kevbench.runner.jobs import Cargo, Cell, Lane, Report
from kevbench.runner.worker import Limits, Worker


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
