"""Brings MLflow up to date with the result store."""

import logging
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from kevbench.errors import describe_error
from kevbench.io.atomic import write_text
from kevbench.reporting.boards import Board, stored_entry
from kevbench.store.digests import digest_of
from kevbench.store.results import Store
from kevbench.tracking import labels
from kevbench.tracking.client import chosen_experiment, connect, own_tracking_uri, without_passwords
from kevbench.tracking.views import save_views

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from kevbench.tracking.experiments import StoreRuns

logger = logging.getLogger(__name__)

SampleNames = Callable[[Store, Board], pd.DataFrame]
"""Returns the user's own names for the samples of a board, row for row. It may give no columns."""
_LONGEST_CAUSE = 160


def sync(store: Store, boards: list[Board], sample_names: SampleNames, force: bool = False) -> None:
    """Log each result of `boards` that MLflow lacks, and update the ranks of those that it has.

    No run is ever deleted. If MLflow fails, the next call catches up. Unless `force` is set, a local
    MLflow store is not opened if the boards are as they were last time.
    """
    stamp = store.results / ".mlflow-synced"
    state = digest_of([[_state(store, board) for board in boards], store.results, chosen_experiment()])
    is_local = own_tracking_uri() is None
    is_unchanged = (store.results / "mlflow.db").exists() and stamp.exists() and stamp.read_text() == state
    if is_local and is_unchanged and not force:
        return
    stamp.unlink(missing_ok=True)
    try:
        _sync_boards(store, boards, sample_names)
    except Exception as error:  # MLflow, its database and its artifact stores each raise their own.
        cause = without_passwords(describe_error(error))[:_LONGEST_CAUSE]
        logger.warning(
            f"MLflow is not up to date ({cause}). The results are saved, and the next run will log them."
        )
        return
    if is_local:
        write_text(stamp, state)


def _state(store: Store, board: Board) -> list[dict[str, str]]:
    """All that the runs of `board` depend on. While it stays the same, MLflow need not be imported."""
    return [
        labels.board_tags(store, board),
        *(labels.standing_tags(board, row) for row in board.rows),
        *map(labels.result_tags, board.results),
    ]


def _sync_boards(store: Store, boards: list[Board], sample_names: SampleNames) -> None:
    client = connect(store.results)
    from kevbench.tracking.experiments import StoreRuns

    logged = StoreRuns(client, store)
    by_experiment = defaultdict(list)
    for board in boards:
        logged.upgrade(board)
        experiment_id = _sync_board(client, store, board, logged, sample_names)
        if experiment_id and board.rows:
            by_experiment[experiment_id].append(board)
    for experiment_id, own in by_experiment.items():
        save_views(client, experiment_id, store, own)


def _sync_board(
    client: "MlflowClient", store: Store, board: Board, logged: "StoreRuns", sample_names: SampleNames
) -> str | None:
    """Returns the id of the board's experiment, unless the user has deleted all of its runs."""
    from kevbench.tracking.artifacts import MOST_ROWS_AS_TEXT
    from kevbench.tracking.experiments import is_active
    from kevbench.tracking.runs import BoardLogger

    writer = BoardLogger(client, store, board)
    home = logged.home(board)
    missing = {stored_entry(result).result_id: result for result in board.results}
    unfinished = {}
    for run in logged.of(board):
        result_id = run.data.tags["result"]
        is_at_home = run.info.experiment_id == home
        if is_active(run) and is_at_home and run.info.status == "RUNNING" and result_id in missing:
            unfinished[result_id] = run
            continue
        if is_active(run):
            writer.update(run, logged.is_shared(run.info.experiment_id))
        if is_at_home or not is_active(run):
            missing.pop(result_id, None)
    if missing:
        home = logged.open_home(board)
        # Finding the names means reading the user's table again, which is slow for a large one.
        is_small = len(board.rows[0].scorer.truth) <= MOST_ROWS_AS_TEXT
        names = sample_names(store, board) if is_small else pd.DataFrame()
        writer.log(home, logged.is_shared(home), list(missing.values()), unfinished, names)
    return home
