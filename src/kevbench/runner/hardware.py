"""The machine: its cores, its GPU and a description of both."""

import ctypes
import platform
import re
from functools import cache
from pathlib import Path

import joblib
import psutil

from kevbench.errors import InputError, suggestion

DEVICES = ("auto", "cpu", "cuda")
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
