"""What lives on a Dask worker during a run: the data, the user's modules and the cells' processes."""

import os
import pickle
import socket
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from kevbench.execution.dask_client import GPU
from kevbench.execution.jobs import Cargo, Cell, Report
from kevbench.execution.workers import Limits, Worker
from kevbench.specs.base import Spec
from kevbench.store.records import Failure, TrialsSoFar

S = TypeVar("S", bound=Spec)


class Outpost(WorkerPlugin):
    """As a plugin, it reaches each worker once, also one that joins later."""

    def __init__(
        self, name: str, cargoes: dict[str, Cargo], modules: dict[Path, dict[str, bytes]], limits: Limits
    ) -> None:
        self.name, self._cargoes, self._modules, self._limits = name, cargoes, modules, limits

    def setup(self, worker: Any) -> None:
        self._scratch = tempfile.TemporaryDirectory(dir=worker.local_directory)
        root = Path(self._scratch.name).resolve()
        self._folders = {folder: root / str(number) for number, folder in enumerate(self._modules)}
        for folder, files in self._modules.items():
            for name, content in files.items():
                (path := self._folders[folder] / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._crew: list[Worker] = []
        # Dask stops a worker that is over its memory limit, but does not count that worker's children.
        limit_gb = (worker.memory_manager.memory_limit or 0) / 1e9
        limits = replace(self._limits, memory_gb=self._limits.memory_gb or limit_gb or None)
        self._idle = {
            "cpu": [Worker(self._crew, limits) for _ in range(worker.state.nthreads)],
            "cuda": [Worker(self._crew, limits, {"CUDA_VISIBLE_DEVICES": gpu}) for gpu in _gpus(worker)],
        }
        self._lock = threading.Lock()

    def teardown(self, worker: Any) -> None:
        for each in self._crew:
            each.close()
        self._scratch.cleanup()

    def run(self, cell: Cell, dask_worker: Any) -> Report:
        def pass_on(report: Report) -> None:
            news = self._as_at_home(report).news
            assert isinstance(news, TrialsSoFar)
            dask_worker.log_event(self.name, [cell.key, news.model_dump_json()])

        with self._lock:
            idle = self._idle[cell.lane.device]
            worker = max(idle, key=lambda each: (each.lane == cell.lane, each.lane is None))
            idle.remove(worker)
        try:
            here = replace(cell, task=self._as_here(cell.task), method=self._as_here(cell.method))
            return self._as_at_home(worker.run(here, self._cargoes[cell.cargo], pass_on))
        finally:
            idle.append(worker)

    def _as_here(self, spec: S) -> S:
        return spec.model_copy(update={"folder": spec.folder and self._folders.get(spec.folder)})

    def _as_at_home(self, report: Report) -> Report:
        """With the user's files under their own names, so that a local rerun can reuse the cell."""
        if isinstance(news := report.news, Failure):
            return report
        files = news.code.files
        for home, here in self._folders.items():
            files = {name.replace(f"{here}/", f"{home}/", 1): digest for name, digest in files.items()}
        code = news.code.model_copy(update={"files": files})
        news = (
            news.model_copy(update={"code": code})
            if isinstance(news, TrialsSoFar)
            else replace(news, code=code)
        )
        return report._replace(news=news)


class Caretaker(SchedulerPlugin):
    """Clears a run from the workers if its client is killed."""

    def __init__(self, client: str, name: str) -> None:
        self._client, self.name = client, name

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
            scheduler.loop.add_callback(scheduler.remove_plugin, self.name)


def run_there(name: str, cell: bytes) -> Report:
    worker = get_worker()
    outpost = worker.plugins[name]
    assert isinstance(outpost, Outpost)
    return outpost.run(pickle.loads(cell), worker)


def visible_gpus(dask_worker: Any) -> list[str]:
    return [f"{gpu} of {socket.gethostname()}" for gpu in _gpus(dask_worker)]


def _gpus(worker: Any) -> list[str]:
    count, visible = int(worker.state.total_resources.get(GPU, 0)), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))
