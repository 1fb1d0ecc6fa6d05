"""Brings MLflow up to date with the result store."""

from kevbench.io.atomic import write_text
from kevbench.reporting.mlflow_store import connect, own_tracking_uri, runs_of_store
from kevbench.reporting.standings import Board
from kevbench.runner.digests import digest_of
from kevbench.runner.store import Store


def sync(store: Store, boards: list[Board]) -> None:
    """Logs each result that MLflow lacks. A replaced result keeps its run, tagged `current=false`."""
    wanted = {result.entry.result for board in boards for result in board.results}
    stamp, state = store.results / ".mlflow-synced", digest_of(sorted(wanted))
    is_local = own_tracking_uri() is None
    if is_local and (store.results / "mlflow.db").exists() and stamp.exists() and stamp.read_text() == state:
        return
    client, experiment_id = connect(store.results)
    from kevbench.reporting.mlflow_runs import log_results

    for run in list(runs_of_store(client, experiment_id, store.id)):
        is_active = run.info.lifecycle_stage == "active"
        if run.info.status != "FINISHED":
            # Logging it was interrupted.
            if is_active:
                client.delete_run(run.info.run_id)
            continue
        current = str(run.data.tags["result"] in wanted).lower()
        wanted.discard(run.data.tags["result"])
        if is_active and run.data.tags.get("current") != current:
            client.set_tag(run.info.run_id, "current", current)
    for board in boards:
        if unlogged := [result for result in board.results if result.entry.result in wanted]:
            log_results(client, experiment_id, store, board, unlogged)
    if is_local:
        write_text(stamp, state)
