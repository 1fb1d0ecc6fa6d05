"""The machine's cores, memory and GPU, and how much of them a cell uses."""

import ctypes
import platform
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import joblib
import psutil

from kevbench.errors import InputError, suggestion

DEVICES = ("auto", "cpu", "cuda")
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_SAMPLE_INTERVAL_S = 0.02


def usable_cores() -> int:
    """Honours a container's or a batch system's limit."""
    return int(joblib.cpu_count())


@cache
def usable_memory() -> int:
    """In bytes. Honours a container's limit."""
    limits = [path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def check_device(wanted: str) -> None:
    if wanted not in DEVICES:
        raise InputError(f"The device cannot be '{wanted}'. {suggestion(wanted, DEVICES)}")


def choose_device(wanted: str) -> str:
    check_device(wanted)
    if wanted != "cpu" and _has_cuda():
        return "cuda"
    if wanted == "cuda":
        raise InputError(
            "No CUDA GPU is usable here: that needs an NVIDIA GPU, its driver and a CUDA build of PyTorch. "
            "Use --device cpu, or leave --device out."
        )
    return "cpu"


@cache
def describe_hardware(device: str) -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    name = model[1] if model else platform.processor() or platform.machine()
    text = f"{name}, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    if device != "cuda":
        return text
    import torch

    return f"{torch.cuda.get_device_name()}; {text}"


def _has_cuda() -> bool:
    try:
        # Importing torch takes seconds, so look for the driver first.
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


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
