"""Checks of a task's data: the audit for leaks, and labels that are probably wrong."""

import logging
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from kevbench.api.own_data import Data, one_task
from kevbench.auditing.findings import Audit
from kevbench.auditing.run import audit_of
from kevbench.errors import InputError, suggestion
from kevbench.evaluation.label_checks import suspect_labels
from kevbench.protocol.task_data import TaskData
from kevbench.reporting.boards import make_boards
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, find, name_of
from kevbench.specs.task import TaskSpec
from kevbench.store.records import StoredEntry
from kevbench.store.results import Store

logger = logging.getLogger(__name__)


def audit(
    task: Reference | None = None,
    *,
    data: "Data | None" = None,
    label: str | None = None,
    group: str | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    settings: Mapping[str, Scalar] | None = None,
) -> Audit:
    """Look for leaks in a task, or in your own data.

    Parameters
    ----------
    task : str or path, optional
        A built-in's name or a TOML file. Give either this or `data`.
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

    Returns
    -------
    Audit
        Its `findings`, and its `leaks`, which are empty if it passes.

    Examples
    --------
    >>> kevbench.audit("sources-sim", settings={"sources": 200}).leaks
    []
    """
    with one_task(task, data, label, group, drop, keep, settings) as reference:
        spec = find(TaskSpec, reference)
        return audit_of(TaskData(spec, spec.resolve(settings or {})), with_probes=True)


def suspects(
    task: Reference,
    results: str | PathLike[str] = "results",
    *,
    method: str | None = None,
    settings: str = "",
) -> pd.DataFrame:
    """Rank a task's given labels by how much a method's out-of-fold probabilities contradict them.

    Parameters
    ----------
    task : str or path
        A classification task that has been run.
    results : str or path
        The results folder.
    method : str, optional
        Default: the one with the lowest log loss.
    settings : str
        The task's changed settings, as `scores.csv` writes them.

    Returns
    -------
    pandas.DataFrame
        Every sample, the most suspect first, with its `label`, the likeliest `rival` and a `verdict`.

    Examples
    --------
    >>> len(kevbench.suspects("sources-sim", "results", settings="sources=200"))
    200
    """
    store = Store(Path(results))
    name = name_of(TaskSpec, task)
    entries = [entry for entry in store.entries() if entry.facts.kind == "classify"]
    entries = [entry for entry in entries if entry.method not in entry.facts.controls]
    criteria: list[tuple[str, str | None, Callable[[StoredEntry], str]]] = [
        ("task", name, lambda entry: entry.task),
        ("settings", settings, lambda entry: entry.variant.settings_text),
        ("method", method, lambda entry: entry.method),
    ]
    for noun, wanted, key in criteria:
        have = set(map(key, entries))
        if wanted is not None and wanted not in have:
            raise InputError(
                f"{results} has no classifier with the {noun} '{wanted}'. {suggestion(wanted, have)}"
            )
        entries = [entry for entry in entries if wanted in (None, key(entry))]
    # All of the variant's entries, since the latest ones tell which are outdated.
    (board,) = make_boards(store, [each for each in store.entries() if each.variant == entries[0].variant])
    chosen = {entry.method for entry in entries}
    usable = [row for row in board.rows if row.name in chosen and "log_loss" in row.scorer.overall]
    if not usable:
        raise InputError(f"No finished method on {board.title} gave probabilities, which this needs.")
    best = min(usable, key=lambda row: row.scorer.overall["log_loss"])
    logger.info(f"Judged by {best.name} on {board.title}.")
    return suspect_labels(best.scorer.predictions, best.scorer.truth)
