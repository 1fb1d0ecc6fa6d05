"""Checking a task's given labels against stored predictions."""

from operator import attrgetter
from os import PathLike
from pathlib import Path

import pandas as pd

from kevbench.errors import InputError, suggestion
from kevbench.evaluation.label_checks import suspect_labels
from kevbench.io.messages import say
from kevbench.reporting.standings import make_boards
from kevbench.runner.store import Store


def suspects(
    task: str, results: str | PathLike[str] = "results", *, method: str | None = None, settings: str = ""
) -> pd.DataFrame:
    """A task's samples, the most suspect label first, by a method's stored out-of-fold probabilities.

    The default method is the one with the lowest log loss. `settings` is as in `scores.csv`.
    """
    store = Store(Path(results))
    entries = [entry for entry in store.entries() if entry.task.kind == "classify" and not entry.is_control]
    for noun, wanted, key in (
        ("task", task, "task.name"),
        ("settings", settings, "settings_text"),
        ("method", method, "method"),
    ):
        have = [attrgetter(key)(entry) for entry in entries]
        if wanted is not None and wanted not in have:
            raise InputError(
                f"{results} has no classifier with the {noun} '{wanted}'. {suggestion(wanted, have)}"
            )
        entries = [entry for entry, value in zip(entries, have, strict=True) if wanted in (None, value)]
    (board,) = make_boards(store, entries)
    usable = [result for result in board.results if "log_loss" in result.scorer.overall]
    if not usable:
        raise InputError(f"No finished method on {board.title} gave probabilities, which this needs.")
    best = min(usable, key=lambda result: result.scorer.overall["log_loss"])
    say(f"Judged by {best.entry.method} on {board.title}.")
    return suspect_labels(best.scorer.predictions, best.scorer.truth)
