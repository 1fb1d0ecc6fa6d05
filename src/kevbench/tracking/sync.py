"""Brings MLflow up to date with the result store."""

import logging
from typing import TYPE_CHECKING

from kevbench.io.atomic import write_text
from kevbench.reporting.standings import Board
from kevbench.store.digests import digest_of
from kevbench.store.records import describe_error
from kevbench.store.results import Store
from kevbench.tracking.client import connect, own_tracking_uri, runs_of_store

if TYPE_CHECKING:
    from mlflow.entities import Run

logger = logging.getLogger(__name__)

_LONGEST_CAUSE = 160


def sync(store: Store, boards: list[Board]) -> None:
    """Logs each result that MLflow lacks. If MLflow fails, nothing is lost, and the next call catches up."""
    wanted = {result.entry.result for board in boards for result in board.results}
    stamp, state = store.results / ".mlflow-synced", digest_of([sorted(wanted), store.results])
    is_local = own_tracking_uri() is None
    if is_local and (store.results / "mlflow.db").exists() and stamp.exists() and stamp.read_text() == state:
        return
    stamp.unlink(missing_ok=True)
    try:
        _log_missing(store, boards, wanted)
    except Exception as error:  # MLflow, its database and its artifact stores each raise their own.
        cause = describe_error(error)[:_LONGEST_CAUSE]
        logger.info(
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
        result, is_active = run.data.tags.get("result", ""), run.info.lifecycle_stage == "active"
        if is_active and run.info.status == "RUNNING":
            unfinished[result] = run
        else:
            missing.discard(result)
        if (
            is_active
            and result
            and run.data.tags.get("current") != (current := str(result in wanted).lower())
        ):
            client.set_tag(run.info.run_id, "current", current)
    for board in boards:
        if unlogged := [result for result in board.results if result.entry.result in missing]:
            log_results(client, experiment_id, store, board, unlogged, unfinished)
