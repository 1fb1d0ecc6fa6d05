"""Opens the MLflow store of a results folder. MLflow is slow to import, so only do that to write."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kevbench.io.atomic import replacing

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_USUAL_EXPERIMENT = "kevbench"
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# By default MLflow tries a dead server for minutes.
_BRIEF_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}


def experiment_name() -> str:
    """Return the name of the MLflow experiment that runs are logged to."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or _USUAL_EXPERIMENT


def without_passwords(text: str) -> str:
    """Return `text` without the user and password of any URI in it, and without a password in a query."""
    text = re.sub(r"(?<=://)[^\s/]*:\S*@|(?<=://)[^\s/]*@", "", text)
    return re.sub(r"(?i)([?&;](?:password|pwd|token)=)[^\s&;'\"]*", r"\1***", text)


def own_tracking_uri() -> str | None:
    """Return the tracking URI that the user has set, if any."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(results: Path) -> str:
    """Return where the runs of the folder `results` are logged."""
    return own_tracking_uri() or _sqlite_uri(results / "mlflow.db")


def connect(results: Path) -> tuple["MlflowClient", str]:
    """Return a client for the runs of the folder `results`, and the id of their experiment."""
    os.environ.update(NO_TELEMETRY)
    for name, value in _BRIEF_RETRIES.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not own_tracking_uri() and not (results / "mlflow.db").exists():
        _create_database(results)
    uri = tracking_uri(results)
    client = MlflowClient(uri)
    if not own_tracking_uri():
        _follow_move(client, results)
    experiment = client.get_experiment_by_name(experiment_name())
    if experiment is None:
        is_local = uri.startswith("sqlite:")
        artifacts = (results / "mlartifacts").as_uri() if is_local else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client, client.create_experiment(experiment_name(), artifacts, kind)
    if experiment.lifecycle_stage == "deleted":
        # A deleted experiment keeps its name taken.
        client.restore_experiment(experiment.experiment_id)
    return client, experiment.experiment_id


def runs_of_store(client: "MlflowClient", experiment_id: str, store_id: str) -> Iterator["Run"]:
    """Yield the runs of one store. Deleted ones count, so that a rerun does not bring them back."""
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs(
            [experiment_id], f"tags.store = '{store_id}'", ViewType.ALL, page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def _follow_move(client: "MlflowClient", results: Path) -> None:
    """MLflow stores absolute paths and its client cannot change them, so this uses its store's own models."""
    from mlflow.entities import ViewType
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    new = (results / "mlartifacts").as_uri()
    locations = {experiment.artifact_location for experiment in client.search_experiments(ViewType.ALL)}
    moved = [each for each in locations - {new} if each.startswith("file:") and each.endswith("/mlartifacts")]
    columns: Any = (SqlRun.artifact_uri, SqlLoggedModel.artifact_location, SqlExperiment.artifact_location)
    for old in moved:
        with SqlAlchemyStore(tracking_uri(results), new).ManagedSessionMaker(read_only=False) as session:
            for column in columns:
                for record in session.query(column.class_).filter(column.startswith(old, autoescape=True)):
                    setattr(record, column.key, new + getattr(record, column.key).removeprefix(old))


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def _create_database(results: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # A database whose creation was interrupted never opens again.
    with replacing(results / "mlflow.db") as temporary:
        SqlAlchemyStore(_sqlite_uri(temporary), (results / "mlartifacts").as_uri()).engine.dispose()
