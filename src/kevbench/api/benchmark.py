"""Running benchmarks and looking at their results."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from kevbench.api.catalogue import card_of
from kevbench.api.own_data import Data, own_task
from kevbench.errors import InputError
from kevbench.execution.plan import Plan, make_plan
from kevbench.execution.resources import choose_device, usable_cores
from kevbench.execution.workers import Limits
from kevbench.io.atomic import write_text
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.reporting.standings import make_boards
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Methods, Reference, anchored, find, parts_of, split_methods, validated
from kevbench.specs.experiment import ExperimentSpec
from kevbench.store.records import Entry
from kevbench.store.results import Store, check_format
from kevbench.submissions.format import holds_submissions
from kevbench.tracking.sync import sync
from kevbench.tracking.ui import page_paths, serving

logger = logging.getLogger(__name__)


def run(
    experiment: Reference | None = None,
    *,
    tasks: Reference | Sequence[Reference] = (),
    methods: Methods = (),
    data: "Data | None" = None,
    label: str | None = None,
    group: str | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    settings: Mapping[str, Scalar] | None = None,
    trials: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    device: str = "auto",
    timeout: float | None = None,
    memory_gb: float | None = None,
    scheduler: Any = None,
    out: str | PathLike[str] = "results",
) -> Leaderboard:
    """Runs what `out` does not hold yet, and returns the leaderboard of the tasks that were asked for.

    The other arguments override the experiment's. With no experiment, tasks or data, that is `quick`.
    `data` is a table with the columns `label` and `group`. `scheduler` is Dask's address, or a `Client`.
    A failed cell raises nothing: it is listed in the leaderboard's `failed`.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"'jobs' must be at least 1, not {jobs}.")
    for name, limit, unit in (("timeout", timeout, "seconds"), ("memory_gb", memory_gb, "GB")):
        if limit is not None and not limit > 0:
            raise InputError(f"'{name}' must be above 0 {unit}, not {limit:g}.")
    check_format(folder := Path(out))
    references, estimators = split_methods(methods)
    chosen = [anchored(task) for task in ([tasks] if isinstance(tasks, str | os.PathLike) else tasks)]
    if own := own_task(data, label, group, drop, keep, settings, folder / "tasks"):
        logger.info(f"Saved this task as {own}")
        chosen.append(str(own))
    overrides = {"methods": references if references or estimators else None, "trials": trials, "seed": seed}
    plan = make_plan(_parts(experiment, chosen, settings or {}, overrides), estimators)
    entries = _carry_out(plan, folder, jobs, device, Limits(timeout, memory_gb), scheduler)

    store = Store(folder)
    with store.reporting_lock():
        everything = Leaderboard(make_boards(store, store.entries()))
        everything.save(store.results)
        sync(store, everything.boards)
    asked = {(entry.task.name, entry.settings_text) for entry in entries}
    boards = [board for board in everything.boards if (board.task.name, board.settings_text) in asked]
    return Leaderboard(boards, failed=[entry for entry in entries if entry.failures])


def leaderboard(results: str | PathLike[str] = "results") -> Leaderboard:
    """Every result in a folder of results or of submissions, scored afresh from its stored predictions."""
    if holds_submissions(folder := Path(results).expanduser()):
        from kevbench.submissions.ranking import submitted_leaderboard

        return submitted_leaderboard(folder)
    store = Store(folder)
    boards = make_boards(store, store.entries())
    return Leaderboard(boards, failed=[entry for board in boards for entry in board.failed])


def report(results: str | PathLike[str] = "results", out: str | PathLike[str] | None = None) -> Path:
    """Writes one self-contained HTML file, and returns its path. The tables go beside it in LaTeX."""
    from kevbench.reporting.report import html

    folder = Path(results).expanduser()
    page = Path(out or (Path() if holds_submissions(folder) else folder) / "report.html").expanduser()
    if page.suffix.lower() != ".html":
        raise InputError(f"The report's name must end in .html, unlike {page}.")
    board = leaderboard(folder)
    tasks = {each.task.name: each.task for each in board.boards}
    cards = {name: card for name, task in tasks.items() if (card := card_of(name, task.folder))}
    write_text(page, html(board, cards))
    write_text(page.with_suffix(".tex"), board.latex())
    return page


@contextmanager
def ui(results: str | PathLike[str] = "results", port: int | None = None) -> Iterator[dict[str, str]]:
    """Serves the MLflow UI on loopback while the block runs, and yields links into it by title."""
    store = Store(Path(results))
    with store.reporting_lock():
        boards = make_boards(store, store.entries())
        sync(store, boards)
        paths = page_paths(store, boards)
    with serving(store, port) as address:
        yield {title: address + path for title, path in paths.items()}


def _parts(
    experiment: Reference | None, tasks: list[str], settings: Mapping[str, Scalar], overrides: dict[str, Any]
) -> list[ExperimentSpec]:
    """A chosen task runs as the experiment's parts that have it do, or else as its first part."""
    if experiment or not tasks:
        parts = [part.model_dump() for part in parts_of(find(ExperimentSpec, experiment or "quick"))]
    else:
        parts = [{"name": "run", "tasks": tasks, "settings": {}}]
    if tasks:
        new = [task for task in tasks if not any(task in part["tasks"] for part in parts)]
        parts = [
            parts[0] | {"tasks": new},
            *(p | {"tasks": [t for t in tasks if t in p["tasks"]]} for p in parts),
        ]
    given = {name: value for name, value in overrides.items() if value is not None}
    return [
        validated(
            ExperimentSpec, part | given | {"settings": {**part["settings"], **settings}}, "The run's options"
        )
        for part in parts
        if part["tasks"]
    ]


def _carry_out(
    plan: Plan, out: Path, jobs: int | None, device: str, limits: Limits, scheduler: Any
) -> list[Entry]:
    from kevbench.execution.dask_client import cluster_device, connected, run_on_cluster
    from kevbench.execution.run import execute_plan
    from kevbench.execution.workers import run_locally

    if scheduler is None:
        jobs = min(jobs or usable_cores(), usable_cores())
        return execute_plan(
            plan, out, choose_device(device), partial(run_locally, jobs=jobs, limits=limits), jobs
        )
    if jobs:
        raise InputError("On a cluster each worker's threads say how many cells it runs. Leave --jobs out.")
    with connected(scheduler) as client:
        execute = partial(run_on_cluster, client=client, limits=limits)
        return execute_plan(
            plan, out, cluster_device(client, device), execute, sum(client.nthreads().values())
        )
