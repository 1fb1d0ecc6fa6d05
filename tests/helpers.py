"""Short cuts through the runner that skip MLflow, for tests that are not about it."""

import contextlib
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from astropy.io import fits

from kevbench.execution.plan import make_plan
from kevbench.execution.run import execute_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.task import TaskSpec
from kevbench.store.results import Store
from kevbench.tracks.compact.simulator import observe


def run_entries(
    out, tasks, methods, trials=0, jobs=2, timeout=None, memory=None, threads=1, force=False, **more
):
    """The store, and the run's entries by method."""
    experiment = ExperimentSpec(name="test", tasks=tasks, methods=methods, trials=trials, **more)
    executor = local_executor(jobs, threads, "cpu", Limits(timeout, memory))
    entries = execute_plan(make_plan([experiment]), Path(out), executor, force)
    return Store(Path(out)), {entry.method: entry for entry in entries}


def skip_mlflow(monkeypatch):
    """Let `run` do all but its logging to MLflow, which takes longer than a small benchmark."""
    monkeypatch.setattr("kevbench.api.benchmark.sync", lambda *arguments: None)


def predictions(store, entry):
    return store.outcome(entry, store.samples(entry.data))[1]


def task_data(name, **settings):
    task = find(TaskSpec, name)
    return TaskData(task, task.resolve(settings))


def write_events(path, times, good_times, channels=None, **header):
    columns = {"EVENTS": [fits.Column("TIME", "D", "s", array=np.array(times, float))]}
    columns["EVENTS"].append(
        fits.Column("PI", "J", array=np.full(len(times), 100) if channels is None else channels)
    )
    if good_times is not None:
        starts, stops = np.reshape(good_times, (-1, 2)).T
        columns["GTI"] = [fits.Column("START", "D", array=starts), fits.Column("STOP", "D", array=stops)]
    tables = [fits.BinTableHDU.from_columns(each, name=name) for name, each in columns.items()]
    for table in tables:
        table.header.update({"TELESCOP": "NuSTAR", **header})
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)
    return path


def write_observation(path, label, seed):
    """A simulated object, as a NuSTAR event file."""
    events = observe(label, np.random.default_rng(seed))
    return write_events(path, events.times, events.good_times, np.round((events.energies - 1.6) / 0.04))


def write_method(folder, name, estimator, rest=""):
    (folder / f"{name}.toml").write_text(f'estimator = "{estimator}"\n{rest}')
    return f"{name}.toml"


def all_predictions(out):
    store = Store(Path(out))
    return pd.concat({entry.method: predictions(store, entry) for entry in store.entries()})


def start(*arguments, **options):
    """The program in a process of its own, which takes Ctrl-C even if the tests run in the background."""
    options = {
        "stderr": subprocess.PIPE,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    } | options
    command = [sys.executable, "-m", "kevbench", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def survivors(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    with contextlib.suppress(AssertionError):
        wait_until(lambda: not any(map(is_alive, processes)), 10)
    return list(filter(is_alive, processes))


def mlflow_runs(uri):
    """The client, and the runs of all experiments, the deleted ones too."""
    from mlflow import MlflowClient

    client = MlflowClient(uri if "://" in str(uri) else f"sqlite:///{Path(uri).resolve()}/mlflow.db")
    experiments = [experiment.experiment_id for experiment in client.search_experiments(view_type=3)]
    return client, client.search_runs(experiments, run_view_type=3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
