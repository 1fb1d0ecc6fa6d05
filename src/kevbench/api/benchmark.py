"""Running benchmarks and looking at their results."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from kevbench.errors import InputError
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.reporting.mlflow_ui import page_paths, serving
from kevbench.reporting.standings import make_boards
from kevbench.reporting.tracking import sync
from kevbench.runner.hardware import choose_device, usable_cores
from kevbench.runner.plan import make_plan
from kevbench.runner.store import Store
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, anchored, find, validated
from kevbench.specs.experiment import ExperimentSpec


def run(
    experiment: Reference | None = None,
    *,
    tasks: Reference | Sequence[Reference] = (),
    methods: Reference | Sequence[Reference] = (),
    settings: Mapping[str, Scalar] | None = None,
    trials: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    device: str = "auto",
    timeout: float | None = None,
    out: str | PathLike[str] = "results",
) -> Leaderboard:
    """Runs what `out` does not hold yet, and returns the leaderboard of the tasks that were asked for.

    The other arguments override the experiment's. With neither an experiment nor tasks, that is `quick`.
    A failed cell raises nothing: it is listed in the leaderboard's `failed`.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"'jobs' must be at least 1, not {jobs}.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"'timeout' must be above 0 seconds, not {timeout:g}.")
    base: dict[str, Any] = (
        find(ExperimentSpec, experiment or "quick").model_dump()
        if experiment or not tasks
        else {"name": "run"}
    )
    given = {
        "tasks": _references(tasks),
        "methods": _references(methods),
        "settings": {**base.get("settings", {}), **(settings or {})},
        "trials": trials,
        "seed": seed,
    }
    overrides = {name: value for name, value in given.items() if value is not None}
    plan = make_plan(validated(ExperimentSpec, base | overrides, "The run's options"))
    device = choose_device(device)
    from kevbench.runner.run import carry_out

    entries = carry_out(plan, Path(out), min(jobs or usable_cores(), usable_cores()), device, timeout)
    store = Store(Path(out))
    everything = Leaderboard(make_boards(store, store.entries()))
    everything.save(store.results)
    sync(store, everything.boards)
    asked = {(entry.task.name, entry.settings_text) for entry in entries}
    boards = [board for board in everything.boards if (board.task.name, board.settings_text) in asked]
    return Leaderboard(boards, failed=[entry for entry in entries if entry.failures])


def leaderboard(results: str | PathLike[str] = "results") -> Leaderboard:
    """Every result in a folder, scored afresh from its stored predictions."""
    store = Store(Path(results))
    boards = make_boards(store, store.entries())
    return Leaderboard(boards, failed=[entry for board in boards for entry in board.failed])


@contextmanager
def ui(results: str | PathLike[str] = "results", port: int | None = None) -> Iterator[dict[str, str]]:
    """Serves the MLflow UI on loopback while the block runs, and yields links into it by title."""
    store = Store(Path(results))
    boards = make_boards(store, store.entries())
    sync(store, boards)
    paths = page_paths(store, boards)
    with serving(store, port) as address:
        yield {title: address + path for title, path in paths.items()}


def _references(given: Reference | Sequence[Reference]) -> list[str] | None:
    return [anchored(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)] or None
