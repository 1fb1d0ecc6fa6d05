"""A light MLflow server on loopback, and links into it."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from kevbench.errors import InputError, describe_error
from kevbench.reporting.boards import Board
from kevbench.store.results import Store
from kevbench.tracking.client import NO_TELEMETRY, connect, tracking_uri, without_passwords
from kevbench.tracking.views import EXPERIMENTS_PATH, table_path

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_START_LIMIT_S = 180


def page_paths(store: Store, boards: list[Board]) -> dict[str, str]:
    """Return the path of the table of each of these `boards` of `store`, and of the list of all, by title."""
    try:
        client = connect(store.results)
        from kevbench.tracking.experiments import StoreRuns

        logged = StoreRuns(client, store)
        homes = {board: logged.home(board) for board in boards if board.rows}
    except Exception as error:  # MLflow and each kind of database raise their own.
        raise InputError(f"MLflow cannot be reached ({without_passwords(describe_error(error))}).") from None
    is_own_server = not _names_a_server(tracking_uri(store.results))
    paths = {
        f"Compare on {board.title}": table_path(home, store, board, is_own_server)
        for board, home in homes.items()
        if home
    }
    return paths | {"All runs": EXPERIMENTS_PATH}


@contextmanager
def serving(store: Store, port: int | None) -> Iterator[str]:
    """Serve the runs of `store` on `port`, and yield the address. The user's own server is used as it is."""
    uri = tracking_uri(store.results)
    if _names_a_server(uri):
        yield without_passwords(uri).rstrip("/")
        return
    port = _free_port(port)
    log_path = store.results / "mlflow-server.log"
    command = [sys.executable, "-m", "uvicorn", "--factory", "kevbench.tracking.server:create_app"]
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


def _names_a_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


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
