"""Brings MLflow up to date with the result store."""

from kevbench.io.atomic import write_text
from kevbench.reporting.mlflow_store import connect, own_tracking_uri, runs_of_store
from kevbench.reporting.standings import Board
from kevbench.runner.digests import digest_of
from kevbench.runner.store import Store


def sync(store: Store, boards: list[Board]) -> None:
    """Logs each result that MLflow lacks. A replaced result keeps its run, tagged `current=false`."""
    wanted = {result.entry.result: (board, result) for board in boards for result in board.results}
    stamp, state = store.results / ".mlflow-synced", digest_of(sorted(wanted))
    is_local = own_tracking_uri() is None
    if is_local and (store.results / "mlflow.db").exists() and stamp.exists() and stamp.read_text() == state:
        return
    client, experiment_id = connect(store.results)
    from kevbench.reporting.mlflow_runs import log_result

    for run in list(runs_of_store(client, experiment_id, store.id)):
        is_active = run.info.lifecycle_stage == "active"
        if run.info.status != "FINISHED":
            # Logging it was interrupted.
            if is_active:
                client.delete_run(run.info.run_id)
            continue
        current = str(wanted.pop(run.data.tags["result"], None) is not None).lower()
        if is_active and run.data.tags.get("current") != current:
            client.set_tag(run.info.run_id, "current", current)
    for board, result in wanted.values():
        log_result(client, experiment_id, store, board, result)
    if is_local:
        write_text(stamp, state)
