"""Opens the MLflow store of a results folder. MLflow is slow to import, so only do that to write."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kevbench.io.atomic import replacing
from kevbench.tracking.garbage import collecting_afterwards

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.entities import PagedList

T = TypeVar("T")

SHARED_EXPERIMENT = "kevbench"
"""Holds the logged models, and held the runs of all tasks in earlier versions."""
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# By default MLflow tries a dead server for minutes.
_BRIEF_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}


def chosen_experiment() -> str | None:
    """Return the name of the one experiment that the user wants all runs in, if any."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or None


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


@collecting_afterwards()
def connect(results: Path) -> "MlflowClient":
    """Return a client for the runs of the folder `results`."""
    os.environ.update(NO_TELEMETRY)
    for name, value in _BRIEF_RETRIES.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not own_tracking_uri() and not (results / "mlflow.db").exists():
        _create_database(results)
    client = MlflowClient(tracking_uri(results))
    if not own_tracking_uri():
        _follow_move(client, results)
    return client


def open_experiment(client: "MlflowClient", results: Path, name: str) -> str:
    """Return the id of the experiment of this `name`, which is made for the folder `results` if need be."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        is_local = tracking_uri(results).startswith("sqlite:")
        artifacts = (results / "mlartifacts").as_uri() if is_local else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, artifacts, kind)
    experiment_id: str = experiment.experiment_id
    if experiment.lifecycle_stage == "deleted":
        # A deleted experiment keeps its name taken, and restoring it restores its runs too.
        client.restore_experiment(experiment_id)
        for run in all_pages(lambda token: client.search_runs([experiment_id], page_token=token)):
            client.delete_run(run.info.run_id)
    return experiment_id


def all_pages(search: Callable[[str | None], "PagedList[T]"]) -> list[T]:
    """Return all that `search` finds, given the token of each page in turn. One call stops at 1,000."""
    page = search(None)
    found = list(page)
    while page.token:
        page = search(page.token)
        found += page
    return found


def database_session(results: Path) -> AbstractContextManager[Any]:
    """Return a transaction on the database of the folder `results`, for what MLflow's client cannot do."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database = SqlAlchemyStore(_sqlite_uri(results / "mlflow.db"), (results / "mlartifacts").as_uri())
    session: AbstractContextManager[Any] = database.ManagedSessionMaker(read_only=False)
    return session


def _follow_move(client: "MlflowClient", results: Path) -> None:
    """MLflow stores absolute paths, which are wrong once the folder has been moved."""
    from mlflow.entities import ViewType
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun

    new = (results / "mlartifacts").as_uri()
    locations = {experiment.artifact_location for experiment in client.search_experiments(ViewType.ALL)}
    moved = [each for each in locations - {new} if each.startswith("file:") and each.endswith("/mlartifacts")]
    columns: Any = (SqlRun.artifact_uri, SqlLoggedModel.artifact_location, SqlExperiment.artifact_location)
    for old in moved:
        with database_session(results) as session:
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
