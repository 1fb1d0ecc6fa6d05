"""Scores and ranks the stored entries. Every number comes from the stored predictions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import pandas as pd

from kevbench.evaluation.intervals import Estimate, Uncertainty, tied_with_best
from kevbench.evaluation.scorer import load_scorer
from kevbench.store.records import CellRecord, Entry, Failure, TaskFacts
from kevbench.store.results import DamagedError, Store


class Result:
    """An entry whose cells all finished."""

    submission = checked = ""
    """On the public leaderboard: whose it is, and whether it was rescored or rerun."""

    def __init__(
        self, entry: Entry, cells: list[CellRecord], predictions: pd.DataFrame, samples: pd.DataFrame
    ) -> None:
        self.entry, self.cells = entry, cells
        self.scorer = load_scorer(entry.task.scorer, entry.task.folder)(predictions, samples)
        self.uncertainty = Uncertainty(self.scorer)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self.uncertainty.estimates()

    @cached_property
    def costs(self) -> dict[str, float]:
        """Times are the mean over folds, and memory is the most that any fold needed."""
        by_fold = pd.DataFrame([cell.costs for cell in self.cells])
        return {
            name: float(costs.max() if "memory" in name else costs.mean()) for name, costs in by_fold.items()
        }

    @property
    def method(self) -> str:
        """Without the submission's name, which the entry has where two submissions share a method."""
        return self.entry.method.removeprefix(f"{self.submission}/")

    @property
    def device(self) -> str:
        return "+".join(sorted({cell.device for cell in self.cells}))

    @property
    def hardware(self) -> str:
        return " + ".join(sorted({cell.hardware for cell in self.cells}))


@dataclass(frozen=True)
class Board:
    """The methods on one task with one set of settings."""

    task: TaskFacts
    settings_text: str
    results: list[Result]
    """Best first."""
    tied: set[str] | None
    """The best method and those that cannot be told from it. None if the groups are too few to say."""
    failed: list[Entry]
    outdated: list[Entry]
    """Run on another version of the task than the latest entry, so not comparable."""

    @property
    def title(self) -> str:
        return title_of(self.task, self.settings_text)


def title_of(task: TaskFacts, settings_text: str) -> str:
    notes = [settings_text, "simulated" if task.simulated else "", task.caveat]
    return task.name + "".join(f" ({note})" for note in notes if note)


def make_boards(store: Store, entries: Iterable[Entry]) -> list[Board]:
    """Real tasks come first."""
    by_variant: dict[tuple[bool, str, str], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.method):
        by_variant[entry.task.simulated, entry.task.name, entry.settings_text].append(entry)
    return [_board(store, by_variant[variant]) for variant in sorted(by_variant)]


def _board(store: Store, entries: list[Entry]) -> Board:
    latest = max(entries, key=lambda entry: entry.finished)
    results, failed, outdated, samples = [], [], [], cache(store.samples)
    for entry in entries:
        if _version_of(entry) != _version_of(latest):
            outdated.append(entry)
        elif entry.failures:
            failed.append(entry)
        else:
            try:
                results.append(Result(entry, *store.outcome(entry, samples(entry.data)), samples(entry.data)))
            except DamagedError as error:
                failures = [
                    Failure(fold=fold, reason=f"{error}. Run it again.") for fold in range(len(entry.cells))
                ]
                failed.append(entry.model_copy(update={"cells": [], "failures": failures}))
    return ranked(latest, results, failed, outdated)


def _version_of(entry: Entry) -> tuple[str, ...]:
    return entry.data, entry.task.scorer, entry.task.primary_metric


def ranked(latest: Entry, results: list[Result], failed: list[Entry], outdated: list[Entry]) -> Board:
    metric = latest.task.primary_metric
    results = sorted(results, key=lambda result: -result.scorer.merit(metric))
    tied = tied_with_best({r.entry.method: r.uncertainty for r in results}, metric) if results else set()
    return Board(latest.task, latest.settings_text, results, tied, failed, outdated)
