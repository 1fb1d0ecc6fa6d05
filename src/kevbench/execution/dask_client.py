"""Runs cells on a dask.distributed cluster. Nothing is assumed to be shared but the installed libraries."""

import logging
import os
import pickle
import queue
import time
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kevbench.errors import InputError
from kevbench.execution.jobs import Cargo, Cell, Report
from kevbench.execution.resources import check_device
from kevbench.execution.workers import Limits
from kevbench.store.provenance import differences, environment
from kevbench.store.records import CellOutput, Failure, TrialsSoFar, describe_error

logger = logging.getLogger(__name__)

GPU = "GPU"
_CONNECT_S, _POLL_S, _USUAL_WAIT_S = 10, 1.0, 120
_MOST_MODULE_BYTES = 100_000_000


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address, or the caller's own, which stays open. Its workers have been checked."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask. Install it with: pip install 'kevbench[dask]'") from None
    try:
        client = (
            Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
            if isinstance(scheduler, str)
            else scheduler
        )
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Give its address as tcp://HOST:PORT."
        ) from None
    try:
        _Roll(client).wait()
        _check_versions(client)
        yield client
    finally:
        if client is not scheduler:
            client.close()


def cluster_device(client: Any, wanted: str) -> str:
    check_device(wanted)
    has_gpu = any(worker["resources"].get(GPU) for worker in _workers(client).values())
    if wanted == "cuda" and not has_gpu:
        raise InputError(
            f"No Dask worker has the resource {GPU}. Start one with: dask worker --resources {GPU}=1"
        )
    return "cuda" if has_gpu and wanted != "cpu" else "cpu"


def run_on_cluster(
    cells: Sequence[Cell], cargoes: Mapping[str, Cargo], client: Any, limits: Limits
) -> Generator[Report, None, None]:
    """Yields news of the cells as it comes. Dask itself gives a lost worker's cells to another."""
    from kevbench.execution.dask_plugins import Caretaker, Outpost, run_there, visible_gpus

    if not cells:
        return
    name, events = f"kevbench-{uuid.uuid4().hex}", queue.SimpleQueue[Any]()
    if any(cell.lane.device == "cuda" for cell in cells):
        _check_one_worker_a_gpu(client.run(visible_gpus))
    folders = {
        spec.folder
        for cell in cells
        if cell.lane.own_modules
        for spec in (cell.method, cell.task)
        if spec.folder
    }
    pending: dict[str, tuple[Cell, Any]] = {}
    try:
        client.register_plugin(Caretaker(client.id, name), name=name)
        client.register_plugin(
            Outpost(name, dict(cargoes), {f: _modules_in(f) for f in folders}, limits), name=name
        )
        client.subscribe_topic(
            name, lambda event: events.put(Report(event[1][0], TrialsSoFar.model_validate_json(event[1][1])))
        )
        for place, cell in enumerate(cells):
            resources = {GPU: 1} if cell.lane.device == "cuda" else None
            future = client.submit(
                run_there,
                name,
                pickle.dumps(cell),
                key=f"{name}-{cell.key}",
                resources=resources,
                priority=-place,
            )
            pending[future.key] = cell, future
            future.add_done_callback(events.put)
        roll = _Roll(client)
        while pending:
            roll.check(cell for cell, _ in pending.values())
            with suppress(queue.Empty):
                event = events.get(timeout=_POLL_S)
                yield event if isinstance(event, Report) else _report(client, *pending.pop(event.key))
    finally:
        # The scheduler may be gone, which must not hide the error that says so.
        with suppress(Exception):
            if client.status == "running":
                client.cancel([future for _, future in pending.values()])
                client.unsubscribe_topic(name)
                client.unregister_worker_plugin(name)
                client.unregister_scheduler_plugin(name)


class _Roll:
    """Dask leaves work pending in silence if no worker can take it."""

    def __init__(self, client: Any) -> None:
        self._client, self._patience_s = (
            client,
            float(os.environ.get("KEVBENCH_WORKER_WAIT_S", _USUAL_WAIT_S)),
        )
        self._checked, self._staffed = 0.0, time.monotonic()

    def wait(self) -> None:
        if not _workers(self._client):
            logger.info(f"Waiting up to {self._patience_s:g} s for a Dask worker.")
        while not _workers(self._client):
            self.check(iter(()))
            time.sleep(_POLL_S / 5)

    def check(self, cells: Iterator[Cell]) -> None:
        if (now := time.monotonic()) - self._checked < _POLL_S:
            return
        self._checked, workers = now, _workers(self._client).values()
        has_gpu = any(worker["resources"].get(GPU) for worker in workers)
        if has_gpu or (workers and any(cell.lane.device == "cpu" for cell in cells)):
            self._staffed = now
        elif now - self._staffed > self._patience_s:
            raise InputError(
                f"The cluster has had no {'GPU ' if workers else ''}worker for {self._patience_s:g} "
                "s. Finished "
                "cells are saved. Start one and run again, or raise KEVBENCH_WORKER_WAIT_S."
            )


def _workers(client: Any) -> dict[str, Any]:
    with suppress(OSError, AttributeError):
        if client.status == "running":
            return dict(client.scheduler_info(n_workers=-1)["workers"])
    raise InputError("The Dask scheduler has gone. Finished cells are saved; run again to carry on.")


def _check_versions(client: Any) -> None:
    ours = environment()
    try:
        found = client.run(environment)
    except Exception as error:
        raise InputError(
            f"A Dask worker cannot load kevbench ({describe_error(error)}). Install it there."
        ) from None
    for address, theirs in found.items():
        if other := [
            f"{name} {theirs.get(name)}, not {value}"
            for name, value in ours.items()
            if theirs.get(name) != value
        ]:
            raise InputError(f"The Dask worker {address} has {'; '.join(other)}. Install the same versions.")


def _check_one_worker_a_gpu(gpus: Mapping[str, Sequence[str]]) -> None:
    claimed = [gpu for own in gpus.values() for gpu in own]
    if shared := {gpu for gpu in claimed if claimed.count(gpu) > 1}:
        raise InputError(f"Two Dask workers share GPU {min(shared)}. Give each its own CUDA_VISIBLE_DEVICES.")


def _modules_in(folder: Path) -> dict[str, bytes]:
    """The Python files beside a user's TOML, and the packages there with all that they hold."""
    packages = [file for marker in folder.glob("*/__init__.py") for file in marker.parent.rglob("*")]
    files = [f for f in (*folder.glob("*.py"), *packages) if f.is_file() and "__pycache__" not in f.parts]
    if sum(file.stat().st_size for file in files) > _MOST_MODULE_BYTES:
        raise InputError(
            f"The modules in {folder} are over {_MOST_MODULE_BYTES // 10**6} MB. Give yours its own folder."
        )
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _report(client: Any, cell: Cell, future: Any) -> Report:
    from distributed import KilledWorker

    try:
        report: Report = future.result()
    except KilledWorker:
        return Report(cell.key, Failure(fold=cell.fold, reason="each Dask worker that ran it was lost"))
    except Exception as error:
        _workers(client)
        return Report(cell.key, Failure(fold=cell.fold, reason=describe_error(error)))
    finally:
        future.release()
    # This also covers a worker that joined late, and the libraries of a user's method.
    if isinstance(report.news, CellOutput) and (other := differences(report.news.code)):
        raise InputError(
            f"A Dask worker ran {cell.method.name} with {'; '.join(other[:3])}. Install the same versions."
        )
    return report
