"""Writes each result as one MLflow run, and keeps what the run says of its board true."""

import json
import math
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag

from kevbench.reporting.boards import Board, Result, stored_entry
from kevbench.store.results import Store
from kevbench.tracking import labels, values
from kevbench.tracking.artifacts import write_result, write_task

_FORMAT_TAG = "kevbench.format"
"""Runs without it have unrounded values, and the time spent logging as their duration."""
_FORMAT = "2"


class BoardLogger:
    """Writes the runs of one `board` of `store`."""

    def __init__(self, client: MlflowClient, store: Store, board: Board) -> None:
        self._client = client
        self._store = store
        self._board = board
        self._board_tags = labels.board_tags(store, board)
        self._current = {
            stored_entry(result).result_id: (row, result) for row in board.rows for result in row.results
        }

    def log(
        self,
        experiment_id: str,
        is_shared: bool,
        results: list[Result],
        unfinished: Mapping[str, Run],
        names: pd.DataFrame,
    ) -> None:
        """Log each of `results` as a run in an experiment, which `is_shared` if it holds several tasks.

        A run that is `unfinished`, by its result's id, is completed, so that it keeps the user's notes.
        `names` are the user's own for the samples.
        """
        with tempfile.TemporaryDirectory() as shared:
            write_task(Path(shared), results[0], self._board.title)
            for result in results:
                entry = stored_entry(result)
                title = f"{entry.method} on {self._board.title}"
                title += f", seed {entry.seed}" if entry.seed else ""
                with tempfile.TemporaryDirectory() as folder:
                    write_result(Path(folder), self._store, result, title, names)
                    run = unfinished.get(entry.result_id) or self._create(experiment_id, is_shared, result)
                    for source in (folder, shared):
                        self._client.log_artifacts(run.info.run_id, source)
                self._log_inputs(run, result)
                self.update(run, is_shared)
                self._finish(run, result, values.metrics(result), "FINISHED")

    def update(self, run: Run, is_shared: bool) -> None:
        """Bring the name, tags and rank of `run` up to date with the board. Only changes are written.

        `is_shared` says whether its experiment holds several tasks.
        """
        run_id = run.info.run_id
        logged = run.data.tags
        tags = dict(self._board_tags)
        rank = math.nan
        if logged["result"] in self._current:
            row, result = self._current[logged["result"]]
            tags |= labels.result_tags(result) | labels.standing_tags(self._board, row)
            rank = labels.method_rank(self._board, row)
            if _FORMAT_TAG not in logged and run.info.status != "RUNNING":
                last_points = {point.key: point for point in values.metrics(result)}
                self._finish(run, result, list(last_points.values()), run.info.status)
        else:
            tags["current"] = "false"
            for name in logged.keys() & labels.STANDING_TAGS:
                self._client.delete_tag(run_id, name)
        if labels.is_named_by_kevbench(run.info.run_name, logged):
            tags["mlflow.runName"] = labels.run_name(logged | tags, is_shared)
        changed = [RunTag(name, tag) for name, tag in tags.items() if logged.get(name) != tag]
        # A metric cannot be deleted, so an outdated run's rank becomes NaN.
        logged_rank = run.data.metrics.get(labels.RANK, math.nan)
        is_same_rank = logged_rank == rank or (math.isnan(logged_rank) and math.isnan(rank))
        new_rank = [] if is_same_rank else [Metric(labels.RANK, rank, int(1000 * time.time()), 0)]
        if changed or new_rank:
            self._client.log_batch(run_id, new_rank, tags=changed)

    def _create(self, experiment_id: str, is_shared: bool, result: Result) -> Run:
        """MLflow takes a run's duration from its start and end, so the start is set back by that much."""
        tags = self._board_tags | labels.result_tags(result)
        start = int(1000 * stored_entry(result).finished.timestamp()) - values.duration_ms(result)
        return self._client.create_run(experiment_id, start, tags, labels.run_name(tags, is_shared))

    def _log_inputs(self, run: Run, result: Result) -> None:
        # A parameter cannot be changed, and an unfinished run may have some.
        given = values.parameters(result)
        parameters = [Param(name, value) for name, value in given.items() if name not in run.data.params]
        self._client.log_batch(run.info.run_id, params=parameters)
        dataset = Dataset(
            labels.board_name(self._board_tags),
            stored_entry(result).data,
            "code",
            json.dumps({"tags": {"task": self._board.task.name}}),
        )
        if not (run.inputs and run.inputs.dataset_inputs):
            self._client.log_inputs(run.info.run_id, [DatasetInput(dataset)])

    def _finish(self, run: Run, result: Result, points: list[values.Point], status: str) -> None:
        # With the run's own time, a value that is logged twice is stored once.
        end = run.info.start_time + max(values.duration_ms(result), 1)
        metrics = [Metric(key, value, end, step) for key, value, step in points]
        self._client.log_batch(run.info.run_id, metrics)
        self._client.set_terminated(run.info.run_id, status, end)
        self._client.set_tag(run.info.run_id, _FORMAT_TAG, _FORMAT)
