"""Opens the MLflow store of a results folder. MLflow is slow to import, so only do that to write."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from kevbench.io.atomic import replacing

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

EXPERIMENT = "kevbench"
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# By default MLflow tries a dead server for minutes.
_BRIEF_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
_ARTIFACT_COLUMNS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
}


def own_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(results: Path) -> str:
    return own_tracking_uri() or _sqlite_uri(results / "mlflow.db")


def connect(results: Path) -> tuple["MlflowClient", str]:
    """A client, and the id of kevbench's experiment."""
    os.environ.update(NO_TELEMETRY)
    for name, value in _BRIEF_RETRIES.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not own_tracking_uri() and not (results / "mlflow.db").exists():
        _create_database(results)
    uri = tracking_uri(results)
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    if experiment is None:
        is_local = uri.startswith("sqlite:")
        artifacts = (results / "mlartifacts").as_uri() if is_local else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client, client.create_experiment(EXPERIMENT, artifacts, kind)
    if not own_tracking_uri():
        _follow_move(results, experiment.artifact_location)
    if experiment.lifecycle_stage == "deleted":
        # A deleted experiment keeps its name taken.
        client.restore_experiment(experiment.experiment_id)
    return client, experiment.experiment_id


def runs_of_store(client: "MlflowClient", experiment_id: str, store_id: str) -> Iterator["Run"]:
    """Deleted runs too, so that a rerun does not bring back what the user removed."""
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs(
            [experiment_id], f"tags.store = '{store_id}'", ViewType.ALL, page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def _follow_move(results: Path, old: str) -> None:
    """MLflow stores absolute paths, and has no call that changes them."""
    if old != (new := (results / "mlartifacts").as_uri()):
        with closing(sqlite3.connect(results / "mlflow.db")) as database, database:
            for table, column in _ARTIFACT_COLUMNS.items():
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def _create_database(results: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # A database whose creation was interrupted never opens again.
    with replacing(results / "mlflow.db") as temporary:
        SqlAlchemyStore(_sqlite_uri(temporary), (results / "mlartifacts").as_uri()).engine.dispose()
