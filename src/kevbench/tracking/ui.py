"""A light MLflow server on loopback, and links into it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote, urlencode

import psutil

from kevbench.errors import InputError, describe_error
from kevbench.reporting.boards import Board, stored_entry
from kevbench.store.results import Store
from kevbench.tracking.client import NO_TELEMETRY, connect, runs_of_store, tracking_uri, without_passwords

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_START_LIMIT_S = 180
_VIEW = "kevbench"
_METRICS_SHOWN = ("accuracy", "precision", "f1", "tune_s", "fit_s", "predict_s", "gpu_fit_s")


def page_paths(store: Store, boards: list[Board]) -> dict[str, str]:
    """The runs table, and a comparison of each board's methods, by title."""
    try:
        client, experiment_id = connect(store.results)
    except Exception as error:  # MLflow and each kind of database raise their own.
        raise InputError(f"MLflow cannot be reached ({without_passwords(describe_error(error))}).") from None
    runs = [
        run for run in runs_of_store(client, experiment_id, store.id) if run.info.lifecycle_stage == "active"
    ]
    logged = {metric for run in runs for metric in run.data.metrics}
    metrics = dict.fromkeys([*_METRICS_SHOWN[:3], *(b.task.primary_metric for b in boards), *_METRICS_SHOWN])
    # The table shows no metric until a saved view chooses its columns.
    view = {
        "selectedColumns": [
            *(f"metrics.`{metric}`" for metric in metrics if metric in logged),
            "tags.`device`",
        ],
        "searchFilter": "tags.current = 'true'",
    }
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view))
    query = urlencode({"workflowType": "machine_learning", "viewStateShareKey": _VIEW})
    paths = {"All runs": f"/#/experiments/{experiment_id}/runs?{query}"}
    run_ids = {run.data.tags.get("result"): run.info.run_id for run in runs}
    for board in boards:
        result_ids = [stored_entry(result).result_id for result in board.results]
        if ids := [run_ids[each] for each in result_ids if each in run_ids]:
            lists = {"runs": ids, "experiments": [experiment_id]}
            query = urlencode(
                {k: json.dumps(v, separators=(",", ":")) for k, v in lists.items()}, quote_via=quote
            )
            paths[f"Compare on {board.title}"] = f"/#/compare-runs?{query}"
    return paths


@contextmanager
def serving(store: Store, port: int | None) -> Iterator[str]:
    """Yields the server's address. If `MLFLOW_TRACKING_URI` names a server, that one is used."""
    uri = tracking_uri(store.results)
    if uri.startswith(("http://", "https://")):
        yield without_passwords(uri).rstrip("/")
        return
    port = _free_port(port)
    log_path = store.results / "mlflow-server.log"
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    # MLflow's job runner adds a dozen processes and 2 GB, for features that kevbench does not use.
    environment = os.environ | NO_TELEMETRY | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # On the command line, any user of this machine could read a password in it.
    environment["MLFLOW_BACKEND_STORE_URI"] = uri
    with log_path.open("w") as log:
        server = subprocess.Popen(command, cwd=store.results, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + _START_LIMIT_S
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"The MLflow server did not start. Its messages are in {log_path}.")
            time.sleep(0.2)
        yield f"http://{_HOST}:{port}"
    finally:
        _stop(server)


def _free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {wanted} cannot be used. Choose another, or leave --port out.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _stop(server: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(server.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    server.kill()
    server.wait()
