"""Brings MLflow up to date with the result store."""

import logging
from typing import TYPE_CHECKING

from kevbench.errors import describe_error
from kevbench.io.atomic import write_text
from kevbench.reporting.boards import Board, stored_entry
from kevbench.store.digests import digest_of
from kevbench.store.results import Store
from kevbench.tracking.client import (
    connect,
    experiment_name,
    own_tracking_uri,
    runs_of_store,
    without_passwords,
)

if TYPE_CHECKING:
    from mlflow.entities import Run

logger = logging.getLogger(__name__)

_LONGEST_CAUSE = 160


def sync(store: Store, boards: list[Board]) -> None:
    """Log each result of `boards` that MLflow lacks. If that fails, the next call catches up."""
    wanted = {stored_entry(result).result_id for board in boards for result in board.results}
    stamp = store.results / ".mlflow-synced"
    state = digest_of([sorted(wanted), store.results, experiment_name()])
    is_local = own_tracking_uri() is None
    if is_local and (store.results / "mlflow.db").exists() and stamp.exists() and stamp.read_text() == state:
        return
    stamp.unlink(missing_ok=True)
    try:
        _log_missing(store, boards, wanted)
    except Exception as error:  # MLflow, its database and its artifact stores each raise their own.
        cause = without_passwords(describe_error(error))[:_LONGEST_CAUSE]
        logger.warning(
            f"MLflow is not up to date ({cause}). The results are saved, and the next run will log them."
        )
        return
    if is_local:
        write_text(stamp, state)


def _log_missing(store: Store, boards: list[Board], wanted: set[str]) -> None:
    """No run is ever deleted. A replaced result keeps its run, tagged `current=false`."""
    client, experiment_id = connect(store.results)
    from kevbench.tracking.runs import log_results

    unfinished: dict[str, Run] = {}
    missing = set(wanted)
    for run in list(runs_of_store(client, experiment_id, store.id)):
        result_id = run.data.tags.get("result", "")
        is_active = run.info.lifecycle_stage == "active"
        if is_active and run.info.status == "RUNNING":
            unfinished[result_id] = run
        else:
            missing.discard(result_id)
        current = str(result_id in wanted).lower()
        if is_active and result_id and run.data.tags.get("current") != current:
            client.set_tag(run.info.run_id, "current", current)
    for board in boards:
        if unlogged := [result for result in board.results if stored_entry(result).result_id in missing]:
            log_results(client, experiment_id, store, board, unlogged, unfinished)
