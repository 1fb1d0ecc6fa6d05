import ast
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

from helpers import free_port, skip_mlflow

PAGE = "docs/dask.md"


def test_a_run_goes_to_a_cluster_on_this_machine(page, monkeypatch):
    skip_mlflow(monkeypatch)
    # The usual ports may be taken.
    ports = {usual: str(free_port()) for usual in ("8786", "8787")}
    with ExitStack() as stack:
        for start in ("dask scheduler", "dask worker"):
            command = page.take(start).removesuffix("&")
            for usual, free in ports.items():
                command = command.replace(usual, free)
            process = subprocess.Popen([sys.executable, "-m", *shlex.split(command)], start_new_session=True)
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        board = page.run("kevbench run", f"--scheduler tcp://127.0.0.1:{ports['8786']}")
    assert "knn leads by" in board

    # No test has a batch system, so that example is only parsed.
    ast.parse(page.take_python(0))
