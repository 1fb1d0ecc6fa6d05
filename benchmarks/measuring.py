"""Measures CPU time, wall time and memory for the benchmarks."""

import resource
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Timed(NamedTuple):
    """What a call returned, and what it cost."""

    result: Any
    cpu_s: float
    wall_s: float


def cpu_seconds():
    """Return the CPU time of this process and of all that it started and has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(call, *arguments, **options):
    """Call `call` once, and return its result with its cost."""
    cpu_start = cpu_seconds()
    wall_start = time.perf_counter()
    result = call(*arguments, **options)
    return Timed(result, cpu_seconds() - cpu_start, time.perf_counter() - wall_start)


def peak_growth_mb(setup, call):
    """Return how far the code `call` raises a new process's memory above what it held after `setup`.

    Linux hands a parent's `ru_maxrss` on to its children, so the peak is read from /proc, and is reset first.
    """
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e6"
    reset = "from pathlib import Path; Path('/proc/self/clear_refs').write_text('5')"
    code = "\n".join([setup, reset, f"before = {peak}", call, f"print({peak} - before)"])
    return float(subprocess.check_output([sys.executable, "-c", code]).split()[-1])
