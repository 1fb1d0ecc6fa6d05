"""Running benchmarks and looking at their results."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from kevbench.api.own_data import Data, own_task
from kevbench.errors import InputError, suggestion
from kevbench.execution.dask_client import dask_executor
from kevbench.execution.jobs import Executor
from kevbench.execution.plan import make_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.io.atomic import write_text
from kevbench.reporting.across_tasks import comparison_table
from kevbench.reporting.boards import Board, make_boards
from kevbench.reporting.leaderboard import Leaderboard
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, anchored, find, name_of, parts_of, validated
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import Methods, split_methods
from kevbench.specs.task import TaskSpec
from kevbench.store.results import Store, check_format, holds_results
from kevbench.submissions.format import holds_submissions, tasks_with_methods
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
    """Tune and score methods on tasks, doing only what the results folder does not hold yet.

    Parameters
    ----------
    experiment : str or path, optional
        A built-in's name or a TOML file, which the other arguments override. With no experiment, tasks or
        data, it is "quick".
    tasks : str, path or sequence of them, optional
        Built-ins' names or TOML files.
    methods : str, path, estimator, a sequence of them or a dict of estimators by name, optional
        Default: every suitable built-in. A task's controls always run.
    data : str, path, DataFrame or astropy Table, optional
        Your own table, or a list of files in a column `path`.
    label : str, optional
        The column of `data` that holds the class.
    group : str, optional
        What must never be in both training and test: a column of `data`, "sky" or "none".
    drop : str or sequence of str, optional
        Columns of `data` to leave out.
    keep : str or sequence of str, optional
        Columns of `data` to take as they are, whatever they look like.
    settings : dict, optional
        Values of the task's settings, which `show` lists.
    trials : int, optional
        Optuna trials in each outer fold. 0 uses each method's defaults. Default: 20.
    seed : int, optional
        Seeds tuning and the methods. The folds never change. Default: 0.
    seeds : int, optional
        How many seeds to run, counting up from `seed`. Deterministic methods run once. Default: 1.
    force : bool
        Run every cell again, reusing nothing.
    jobs : int, optional
        How many cores to use. Default: all.
    threads : int
        How many of those cores each cell gets.
    device : {"auto", "cpu", "cuda"}
        Where methods that can use a GPU run.
    timeout : float, optional
        Seconds after which a cell fails.
    memory_gb : float, optional
        For all cells together. Default: 85% of the machine.
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on.
    out : str or path
        The results folder.

    Returns
    -------
    Leaderboard
        The boards of the tasks that were asked for. A failed cell raises nothing: it is listed in `failed`.

    Examples
    --------
    >>> import kevbench
    >>> board = kevbench.run(tasks="sources-sim", methods="knn", settings={"sources": 200}, trials=0)
    >>> board.scores.query("metric == 'beats_chance'").set_index("method")["value"].to_dict()
    {'knn': 1.0, 'majority': 0.0}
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
    chosen = [anchored(task) for task in _as_list(tasks)]
    if own := own_task(
        data, label, group, drop, keep, settings, folder / "tasks", [*references, *estimators]
    ):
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
        sync(store, everything.boards, _sample_names)
    variants = {entry.variant for entry in entries}
    asked = {(entry.row_id, entry.seed) for entry in entries}
    boards = [board for board in everything.boards if board.variant in variants]
    failed = [entry for board in boards for entry in board.failed if (entry.row_id, entry.seed) in asked]
    return Leaderboard(boards, failed)


def leaderboard(results: str | PathLike[str] = "results") -> Leaderboard:
    """Score and rank everything in a folder, afresh from its stored predictions.

    Parameters
    ----------
    results : str or path
        A folder of results or of submissions.

    Returns
    -------
    Leaderboard
        Its `scores` are a DataFrame, and printing it shows each board with its verdict.

    Examples
    --------
    >>> list(kevbench.leaderboard("results").scores)
    ['task', 'settings', 'method', 'metric', 'value', 'low', 'high']
    """
    return _leaderboard(Path(results).expanduser())


def compare(
    a: Reference,
    b: Reference,
    results: str | PathLike[str] = "results",
    *,
    tasks: Reference | Sequence[Reference] = (),
    metric: str | None = None,
) -> pd.DataFrame:
    """Say which of two methods is better, by how much and how surely.

    The comparison is paired by group, and allows for each method's seeds.

    Parameters
    ----------
    a, b : str or path
        The methods, as the leaderboard names them, or their TOML files.
    results : str or path
        A folder of results or of submissions.
    tasks : str, path or sequence of them, optional
        Compare on these only. Default: every task that has both methods.
    metric : str, optional
        Default: each task's primary metric.

    Returns
    -------
    pandas.DataFrame
        A row for each task and its settings, then one across the real tasks and one across the simulated
        ones, if there are several. `difference` is `a` less `b`, `low` and `high` are its 95% interval,
        `p` is two-sided, and `verdict` says it in words.

    Examples
    --------
    >>> table = kevbench.compare("knn", "majority", "results")
    >>> bool(table.loc[0, "low"] > 0)
    True
    """
    folder = Path(results).expanduser()
    first, second = (name_of(MethodSpec, method) for method in (a, b))
    if first == second:
        raise InputError(f"Give two different methods to compare, not '{first}' twice.")
    wanted = [name_of(TaskSpec, task) for task in _as_list(tasks)]
    needed = wanted or (tasks_with_methods(folder, (first, second)) if holds_submissions(folder) else [])
    boards = _leaderboard(folder, needed).boards
    known = {board.task.name for board in boards}
    for task in wanted:
        if task not in known:
            hint = f" {suggestion(task, known)}" if known else ""
            raise InputError(f"{results} has no scores on the task '{task}'.{hint}")
    return comparison_table([b for b in boards if not wanted or b.task.name in wanted], first, second, metric)


def report(results: str | PathLike[str] = "results", out: str | PathLike[str] | None = None) -> Path:
    """Write one HTML file with the verdicts, boards, figures and data cards, and the tables in LaTeX.

    Parameters
    ----------
    results : str or path
        A folder of results or of submissions.
    out : str or path, optional
        The page to write. Default: `report.html` in a results folder, or else in the working folder.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> kevbench.report("results").as_posix()
    'results/report.html'
    """
    from kevbench.reporting.report import html

    folder = Path(results).expanduser()
    page = Path(out or (Path() if holds_submissions(folder) else folder) / "report.html").expanduser()
    if page.suffix.lower() != ".html":
        raise InputError(f"The report's name must end in .html, unlike {page}.")
    board = leaderboard(folder)
    write_text(page, html(board.boards, folder))
    write_text(page.with_suffix(".tex"), board.latex())
    return page


@contextmanager
def ui(results: str | PathLike[str] = "results", port: int | None = None) -> Iterator[dict[str, str]]:
    """Serve the MLflow UI on this machine only, while a `with` block runs.

    Parameters
    ----------
    results : str or path
        A results folder.
    port : int, optional
        Default: 5000, or any free one.

    Yields
    ------
    dict
        Links into the UI by title: a ranked table of the runs of each board, and the list of all boards.
    """
    store = Store(Path(results))
    with store.reporting_lock():
        boards = make_boards(store, store.entries())
        # The user may have restored a run whose rank is out of date.
        sync(store, boards, _sample_names, force=True)
        paths = page_paths(store, boards)
    with serving(store, port) as address:
        yield {title: address + path for title, path in paths.items()}


def _sample_names(store: Store, board: Board) -> pd.DataFrame:
    """The columns of a user's file that name the samples of `board`, whose ids are only line numbers."""
    if board.task.folder is None:
        return pd.DataFrame()
    from kevbench.diagnostics.runs import FinishedRun
    from kevbench.diagnostics.samples import SampleTables

    return SampleTables(FinishedRun(store, board, board.rows[0])).descriptions(by_object=False)[0]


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


def _leaderboard(folder: Path, tasks: Sequence[str] = ()) -> Leaderboard:
    """Checking submissions builds their tasks, so it helps to know if only some `tasks` are needed."""
    if holds_submissions(folder):
        from kevbench.submissions.ranking import submitted_leaderboard

        return submitted_leaderboard(folder, tasks)
    store = Store(folder)
    boards = make_boards(store, store.entries())
    return Leaderboard(boards, failed=[entry for board in boards for entry in board.failed])


def _as_list(tasks: Reference | Sequence[Reference]) -> list[Reference]:
    return [tasks] if isinstance(tasks, str | PathLike) else list(tasks)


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
