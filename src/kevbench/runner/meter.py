"""Measures what a cell costs in time and memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import psutil

_SAMPLE_INTERVAL_S = 0.02


class Meter:
    """Collects `costs`. On a GPU each clock reading waits for the device to finish its queued work."""

    def __init__(self, device: str) -> None:
        self.costs: dict[str, float] = {}
        self._on_gpu = device == "cuda"

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._synchronise()
        start = time.perf_counter()
        yield
        self._synchronise()
        self.costs[name] = time.perf_counter() - start

    @contextmanager
    def memory(self) -> Iterator[None]:
        process = psutil.Process()
        with ExitStack() as stack:
            stack.enter_context(self._peak("peak_memory_mb", lambda: process.memory_info().rss))
            if self._on_gpu:
                import torch

                # The driver's figure also counts libraries that do not allocate through torch.
                torch.cuda.empty_cache()
                stack.enter_context(self._peak("gpu_peak_memory_mb", lambda: -torch.cuda.mem_get_info()[0]))
            yield

    def report(self, device_that_ran: str) -> dict[str, float]:
        if self._on_gpu and device_that_ran == "cuda":
            return self.costs | {f"gpu_{name}": self.costs[name] for name in ("fit_s", "predict_s")}
        return {name: cost for name, cost in self.costs.items() if not name.startswith("gpu_")}

    @contextmanager
    def _peak(self, name: str, bytes_in_use: Callable[[], int]) -> Iterator[None]:
        """How far the memory in use rose above its level at the start."""
        start = peak = bytes_in_use()
        finished = threading.Event()

        def sample() -> None:
            nonlocal peak
            while not finished.wait(_SAMPLE_INTERVAL_S):
                peak = max(peak, bytes_in_use())

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        try:
            yield
        finally:
            finished.set()
            sampler.join()
        self.costs[name] = (max(peak, bytes_in_use()) - start) / 1e6

    def _synchronise(self) -> None:
        if self._on_gpu:
            import torch

            torch.cuda.synchronize()
