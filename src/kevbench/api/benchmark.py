"""Running benchmarks and looking at their results."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from kevbench.api.catalogue import card_of
from kevbench.api.own_data import Data, own_task
from kevbench.errors import InputError
from kevbench.execution.dask_client import dask_executor
from kevbench.execution.jobs import Executor
from kevbench.execution.plan import make_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.io.atomic import write_text
from kevbench.reporting.boards import make_boards
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Methods, Reference, anchored, find, parts_of, split_methods, validated
from kevbench.specs.experiment import ExperimentSpec
from kevbench.store.results import Store, check_format, holds_results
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
    seeds: int | None = None,
    force: bool = False,
    jobs: int | None = None,
    threads: int = 1,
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
    # Imported late, so that looking at results does not wait for what only running needs.
    from kevbench.execution.run import execute_plan

    for name, count in (("jobs", jobs), ("threads", threads)):
        if count is not None and count < 1:
            raise InputError(f"'{name}' must be at least 1, not {count}.")
    for name, limit, unit in (("timeout", timeout, "seconds"), ("memory_gb", memory_gb, "GB")):
        if limit is not None and not limit > 0:
            raise InputError(f"'{name}' must be above 0 {unit}, not {limit:g}.")
    folder = Path(out)
    check_format(folder)
    references, estimators = split_methods(methods, _descriptions_in(folder))
    chosen = [anchored(task) for task in ([tasks] if isinstance(tasks, str | os.PathLike) else tasks)]
    if own := own_task(data, label, group, drop, keep, settings, folder / "tasks"):
        logger.info(f"Saved this task as {own}")
        chosen.append(str(own))
    overrides = {
        "methods": references if references or estimators else None,
        "trials": trials,
        "seed": seed,
        "seeds": seeds,
    }
    plan = make_plan(_parts(experiment, chosen, settings or {}, overrides), estimators)
    with _executor(scheduler, jobs, threads, device, Limits(timeout, memory_gb)) as executor:
        entries = execute_plan(plan, folder, executor, force)

    store = Store(folder)
    with store.reporting_lock():
        everything = Leaderboard(make_boards(store, store.entries()))
        everything.save(store.results)
        sync(store, everything.boards)
    variants = {entry.variant for entry in entries}
    asked = {(entry.row_id, entry.seed) for entry in entries}
    boards = [board for board in everything.boards if board.variant in variants]
    failed = [entry for board in boards for entry in board.failed if (entry.row_id, entry.seed) in asked]
    return Leaderboard(boards, failed)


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


def _descriptions_in(results: Path) -> dict[str, str]:
    """What each name among the stored methods stands for."""
    entries = Store(results).entries() if holds_results(results) else []
    return {entry.method: (entry.spec or {}).get("description", "") for entry in entries}


def _executor(
    scheduler: Any, jobs: int | None, threads: int, device: str, limits: Limits
) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return nullcontext(local_executor(jobs, threads, device, limits))
    if jobs:
        raise InputError("On a cluster each worker's threads say how many cells it runs. Leave --jobs out.")
    return dask_executor(scheduler, threads, device, limits)
