"""Exporting a task's folds, and making and checking submissions."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.atomic import replacing
from kevbench.io.tables.files import check_writable, write_table
from kevbench.protocol.task_data import TaskData
from kevbench.signal.curves import Curves
from kevbench.signal.windows import Windows
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, find
from kevbench.specs.task import TaskSpec
from kevbench.store.records import Entry
from kevbench.store.results import Store
from kevbench.submissions.format import MANIFEST, NAME, read_submission, submissions_in
from kevbench.submissions.packing import Draft
from kevbench.submissions.pages import publish, stale_files
from kevbench.submissions.verifying import Verification, verified

logger = logging.getLogger(__name__)

File = str | PathLike[str]


def export(
    task: Reference, out: File | None = None, *, settings: Mapping[str, Scalar] | None = None
) -> pd.DataFrame:
    """Give a task's samples and folds, so that predictions can be made outside kevbench.

    Parameters
    ----------
    task : str or path
        A built-in's name or a TOML file.
    out : str or path, optional
        Where to write the table. A task's windows or curves go beside it.
    settings : dict, optional
        Values of the task's settings, which `show` lists.

    Returns
    -------
    pandas.DataFrame
        Each sample's `id`, `group`, `fold`, `label` and features. Fold -1 is only for training.

    Examples
    --------
    >>> folds = kevbench.export("sources-sim")
    >>> list(folds)[:4]
    ['id', 'group', 'fold', 'label']
    """
    if destination := None if out is None else Path(out).expanduser():
        check_writable(destination, [])
    spec = find(TaskSpec, task)
    data = TaskData(spec, spec.resolve(settings or {}))
    known = data.samples.filter(["id", "group", "episode", "cluster_count", "fold", "label"])
    features = pd.DataFrame(data.features).reset_index(drop=True)
    table = known.join(features.rename(columns={name: f"{name}_feature" for name in known}))
    if destination:
        write_table(table, destination)
        if isinstance(data.inputs, Windows):
            array = destination.with_name(f"{destination.stem}-windows.npy")
            with replacing(array) as temporary, temporary.open("wb") as file:
                np.save(file, np.asarray(data.inputs))
            logger.info(f"The windows themselves are in {array}, in the same order.")
        elif isinstance(data.inputs, Curves):
            points = destination.with_name(f"{destination.stem}-curves.parquet")
            write_table(_points_of(data.inputs, data.samples["id"]), points)
            logger.info(f"The curves themselves are in {points}, one row a point.")
    return table


def _points_of(curves: Curves, ids: pd.Series) -> pd.DataFrame:
    columns = {
        "time": curves.times,
        "value": curves.values,
        "error": curves.errors,
        "is_limit": curves.is_limit,
    }
    return pd.DataFrame({"id": np.repeat(ids.to_numpy(object), curves.sizes), **columns})


def submit(
    source: File,
    name: str,
    *,
    tasks: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    settings: Mapping[str, Scalar] | None = None,
    into: File = "submissions",
    replace: bool = False,
) -> Path:
    """Pack predictions, and how they were made, for the leaderboard.

    Parameters
    ----------
    source : str or path
        A results folder, or a table of predictions for one task's exported folds.
    name : str
        The name of the submission's folder.
    tasks, methods : str or sequence of str, optional
        Submit only these. A table of predictions needs one task, and one method may name it.
    settings : dict, optional
        For a table of predictions, the settings that the task was exported with.
    into : str or path
        The folder of all submissions.
    replace : bool
        Overwrite an earlier submission of this name.

    Returns
    -------
    Path
        The submission's folder.

    Examples
    --------
    >>> folds.assign(predicted="AGN").to_csv("guesses.csv", index=False)
    >>> kevbench.submit("guesses.csv", "all-agn", tasks="sources-sim").as_posix()
    'submissions/all-agn'
    """
    if not NAME.fullmatch(name):
        raise InputError(
            f"'{name}' cannot name a submission. Use up to 64 letters, digits, '-', '_' and '.'."
        )
    path = Path(source).expanduser()
    folder = Path(into).expanduser() / name
    if folder.exists() and not (replace and (folder / MANIFEST).is_file()):
        raise InputError(f"{folder} exists. Choose another name or, if it is your submission, add --replace.")
    tasks = _as_list(tasks)
    methods = _as_list(methods)
    draft = Draft(folder)
    if path.is_file():
        if len(tasks) != 1 or len(methods) > 1:
            raise InputError("A table of predictions needs one --task, and at most one --method to name it.")
        draft.add_table(path, tasks[0], dict(settings or {}), methods[0] if methods else name)
    else:
        if settings:
            raise InputError("--set is for a table of predictions. A results folder knows its settings.")
        store = Store(path)
        entries = store.entries()
        _refuse_unknown(source, entries, tasks, methods)
        chosen = [
            e for e in entries if (not tasks or e.task in tasks) and (not methods or e.method in methods)
        ]
        draft.add_results(store, chosen)
    draft.save()
    return folder


def verify(
    submissions: File | Sequence[File] = "submissions",
    *,
    tasks: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    rerun: bool = False,
    check: bool = False,
) -> Verification:
    """Score submissions again from their predictions.

    For a whole folder of submissions, this also writes the leaderboard's pages beside it: `leaderboard.md`,
    `leaderboard-simulated.md`, `leaderboard-papers.md`, and the summary between the markers of `README.md`.

    Parameters
    ----------
    submissions : str, path or sequence of them
        The folder of all submissions, or those of some.
    tasks, methods : str or sequence of str, optional
        Check only these entries, as when a sample is rerun. The pages are then left alone.
    rerun : bool
        Also train each entry again. Only this runs a submission's code.
    check : bool
        Compare those pages with what they should be, and write nothing.

    Returns
    -------
    Verification
        What `passed`, and what was `rejected` and why.

    Examples
    --------
    >>> kevbench.verify("submissions/all-agn").rejected
    []
    """
    paths = [
        Path(each).expanduser()
        for each in ([submissions] if isinstance(submissions, str | PathLike) else submissions)
    ]
    for path in paths:
        if not path.is_dir():
            raise InputError(
                f"There is no folder {path}. Make a submission with: kevbench submit results --name NAME"
            )
    is_whole = len(paths) == 1 and not (paths[0] / MANIFEST).exists() and any(paths[0].glob(f"*/{MANIFEST}"))
    folders = submissions_in(paths[0]) if is_whole else [path.resolve() for path in paths]
    tasks = _as_list(tasks)
    methods = _as_list(methods)
    if tasks or methods:
        entries = [entry for folder in folders for entry in _entries_in(folder)]
        _refuse_unknown(", ".join(map(str, paths)), entries, tasks, methods)
    outcome = verified(folders, rerun, tasks, methods)
    if tasks and methods and not (outcome.passed or outcome.rejected):
        raise InputError(f"None of {', '.join(methods)} was submitted on {' or '.join(tasks)}.")
    if is_whole and not (tasks or methods or outcome.rejected):
        stale = stale_files(outcome.boards, paths[0].resolve().parent)
        if check:
            outcome.rejected += [f"{path.name} is stale. Generate it with: kevbench verify" for path in stale]
        else:
            publish(stale)
    return outcome


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _entries_in(folder: Path) -> Sequence[Entry]:
    with error_context(folder):
        return read_submission(folder).entries


def _refuse_unknown(source: File, entries: Sequence[Entry], tasks: list[str], methods: list[str]) -> None:
    for noun, wanted in (("task", tasks), ("method", methods)):
        have = {getattr(entry, noun) for entry in entries}
        if unknown := [each for each in wanted if each not in have]:
            raise InputError(f"{source} has no {noun} '{unknown[0]}'. {suggestion(unknown[0], have)}")
