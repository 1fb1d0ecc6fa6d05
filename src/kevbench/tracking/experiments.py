"""Finds the runs of each board, and the experiment that they belong in."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType

from kevbench.reporting.boards import Board, stored_entry
from kevbench.store.results import Store
from kevbench.tracking import labels, values
from kevbench.tracking.client import (
    SHARED_EXPERIMENT,
    all_pages,
    chosen_experiment,
    database_session,
    open_experiment,
    own_tracking_uri,
)

_OWNER_TAG = "kevbench.task"
"""Marks an experiment that was made for one task, whatever the user has renamed it to."""
_EXPERIMENTS_IN_A_SEARCH = 200


class StoreRuns:
    """The runs that have been logged from `store`, in any experiment.

    Deleted ones count, so that a rerun does not bring them back.
    """

    def __init__(self, client: MlflowClient, store: Store) -> None:
        self._client = client
        self._store = store
        found = all_pages(lambda token: client.search_experiments(ViewType.ALL, page_token=token))
        self._experiments: dict[str, Experiment] = {each.experiment_id: each for each in found}

    def of(self, board: Board) -> list[Run]:
        """Return the runs of `board`, the outdated and the deleted ones too."""
        return self._by_variant[board.variant.task, board.variant.settings_text]

    def home(self, board: Board) -> str | None:
        """Return the id of the experiment that has runs of `board` and takes its new ones, if there is one.

        MLflow's client cannot move a run, so a board stays in the experiment that it was begun in.
        """
        holders = [self._experiments[run.info.experiment_id] for run in self.of(board) if is_active(run)]
        if name := chosen_experiment():
            suitable = [each for each in holders if each.name == name]
        else:
            suitable = [each for each in holders if _OWNER_TAG in each.tags]
            suitable += [each for each in holders if each.name == SHARED_EXPERIMENT]
        return suitable[0].experiment_id if suitable else None

    def open_home(self, board: Board) -> str:
        """Return the id of the experiment for the new runs of `board`, which is made if need be."""
        return self.home(board) or self._open(board)

    def is_shared(self, experiment_id: str) -> bool:
        """Return whether the experiment with this id is for more than one task."""
        return _OWNER_TAG not in self._experiments[experiment_id].tags

    def upgrade(self, board: Board) -> None:
        """Move the runs of `board` that an earlier kevbench logged into the board's own experiment.

        They keep their ids, and so their notes, tags, artifacts and models. This needs the database itself,
        so it is done only in the results folder's own.
        """
        earlier = [
            run
            for run in self.of(board)
            if labels.BOARD_TAG not in run.data.tags
            and self._experiments[run.info.experiment_id].name == SHARED_EXPERIMENT
        ]
        if own_tracking_uri() or chosen_experiment() or not any(map(is_active, earlier)):
            return
        experiment_id = self._open(board)
        _move(self._store.results, board, earlier, experiment_id)
        moved = {run.info.run_id: self._client.get_run(run.info.run_id) for run in earlier}
        self.of(board)[:] = [moved.get(run.info.run_id, run) for run in self.of(board)]

    def _open(self, board: Board) -> str:
        name = chosen_experiment() or labels.board_name(labels.board_tags(self._store, board))
        experiment_id = open_experiment(self._client, self._store.results, name)
        if not chosen_experiment():
            self._client.set_experiment_tag(experiment_id, _OWNER_TAG, board.task.name)
        self._experiments[experiment_id] = self._client.get_experiment(experiment_id)
        return experiment_id

    @cached_property
    def _by_variant(self) -> dict[tuple[str, str], list[Run]]:
        ids = list(self._experiments)
        runs = defaultdict(list)
        for first in range(0, len(ids), _EXPERIMENTS_IN_A_SEARCH):
            for run in self._search(ids[first : first + _EXPERIMENTS_IN_A_SEARCH]):
                tags = run.data.tags
                if "result" in tags:
                    runs[tags.get("task", ""), tags.get("settings", "")].append(run)
        return runs

    def _search(self, experiment_ids: list[str]) -> list[Run]:
        own = f"tags.store = '{self._store.id}'"
        return all_pages(
            lambda token: self._client.search_runs(experiment_ids, own, ViewType.ALL, page_token=token)
        )


def is_active(run: Run) -> bool:
    """Return whether `run` has not been deleted."""
    return bool(run.info.lifecycle_stage == "active")


def _move(results: Path, board: Board, runs: list[Run], experiment_id: str) -> None:
    """This also corrects the number of clusters that was logged where the task gave another."""
    from mlflow.store.tracking.dbmodels.models import SqlRun

    given = {stored_entry(result).result_id: values.given_count(result) for result in board.results}
    with database_session(results) as session:
        for run in runs:
            record = session.get(SqlRun, run.info.run_id)
            record.experiment_id = int(experiment_id)
            corrections = given.get(run.data.tags["result"], {})
            for parameter in record.params:
                parameter.value = corrections.get(parameter.key, parameter.value)
