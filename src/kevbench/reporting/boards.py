"""Scores and ranks the stored entries. Every number comes from the stored predictions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from kevbench.errors import InputError, describe_error
from kevbench.evaluation.intervals import Estimate, Uncertainty, tied_with_best
from kevbench.evaluation.scorer import Scorer, load_scorer
from kevbench.specs.task import Variant
from kevbench.store.records import CellRecord, Entry, Failure, StoredEntry, TaskFacts
from kevbench.store.results import DamagedError, Store


@dataclass(frozen=True, eq=False)
class Result:
    """An entry whose folds all finished, with the scorer of its predictions."""

    entry: Entry
    task: TaskFacts
    cells: Sequence[CellRecord]
    scorer: Scorer
    submission: str = ""
    checked: str = ""
    """For a submitted entry: whether it was `rescored` or also `rerun`."""


@dataclass(frozen=True, eq=False)
class Row:
    """One method on a board, with a result for each of its seeds."""

    name: str
    """The method's name, after the submission's where two submissions share it."""
    results: Sequence[Result]

    @property
    def entry(self) -> Entry:
        """The entry of the first seed. The others differ from it only in the seed."""
        return self.results[0].entry

    @property
    def task(self) -> TaskFacts:
        """The task as it was when the method ran."""
        return self.results[0].task

    @property
    def scorer(self) -> Scorer:
        """The scorer of the first seed."""
        return self.results[0].scorer

    @property
    def is_control(self) -> bool:
        """Whether the method is there to show what a score is worth."""
        return self.entry.method in self.task.controls

    @property
    def is_count_given(self) -> bool:
        """Whether it was told each episode's number of clusters, as the exported table tells anyone."""
        spec = self.entry.spec
        return "cluster_count" in self.scorer.truth and (spec is None or "cluster_count_parameter" in spec)

    @property
    def is_supervised(self) -> bool:
        """Whether it is a clusterer that was trained on labelled episodes."""
        return bool((self.entry.spec or {}).get("supervised"))

    @property
    def cells(self) -> list[CellRecord]:
        """The folds of all seeds."""
        return [cell for result in self.results for cell in result.cells]

    @property
    def merit(self) -> float:
        """The primary metric, averaged over seeds, and negated if it is a loss."""
        merits = [result.scorer.merit(self.task.primary_metric) for result in self.results]
        return math.fsum(merits) / len(merits)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """How the scores would vary with other groups and seeds."""
        return Uncertainty(self.scorer)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each metric with its interval."""
        return self.uncertainty.estimates()

    @cached_property
    def costs(self) -> dict[str, float]:
        """Times are the mean over folds, and memory is the most that any fold needed."""
        by_fold = pd.DataFrame([cell.costs for cell in self.cells]).dropna(axis=1)
        return {
            name: float(costs.max() if "memory" in name else costs.mean()) for name, costs in by_fold.items()
        }

    @property
    def checked(self) -> str:
        """For a submitted method, `rerun` if every seed was trained again, and else `rescored`."""
        marks = {result.checked for result in self.results}
        return marks.pop() if len(marks) == 1 else "rescored"

    @property
    def device(self) -> str:
        """The devices that ran it."""
        return "+".join(sorted({cell.device for cell in self.cells}))

    @property
    def hardware(self) -> str:
        """The machines that ran it."""
        return " + ".join(sorted({cell.hardware for cell in self.cells}))


@dataclass(frozen=True, eq=False)
class Board:
    """The methods on one variant of a task."""

    variant: Variant
    task: TaskFacts
    rows: Sequence[Row]
    """Best first."""
    failed: Sequence[StoredEntry] = ()
    outdated: Sequence[tuple[StoredEntry, str]] = ()
    """Entries that are not ranked, each with what has changed since it ran."""

    @property
    def title(self) -> str:
        """The task's name, with its changed settings and its warnings."""
        return title_of(self.task, self.variant)

    @property
    def results(self) -> list[Result]:
        """The result of each seed of each ranked method."""
        return [result for row in self.rows for result in row.results]

    @cached_property
    def tied(self) -> set[str] | None:
        """The names in the best set."""
        methods = {row.name: row.uncertainty for row in self.rows}
        return tied_with_best(methods, self.task.primary_metric) if methods else set()


def stored_entry(result: Result) -> StoredEntry:
    """Return the entry of a `result` that came from a result store."""
    assert isinstance(result.entry, StoredEntry)
    return result.entry


def title_of(task: TaskFacts, variant: Variant) -> str:
    """Return the name of `task`, followed by the changed settings of `variant` and the task's warnings."""
    notes = [variant.settings_text, "simulated" if task.simulated else "", task.caveat]
    return task.name + "".join(f" ({note})" for note in notes if note)


def ranked(rows: Iterable[Row]) -> list[Row]:
    """Return `rows`, the best first. Equal ones keep their order."""
    return sorted(rows, key=lambda row: -row.merit)


def make_boards(store: Store, entries: Iterable[StoredEntry]) -> list[Board]:
    """Return a board for each variant among these `entries` of `store`, with the real tasks first."""
    by_variant: dict[Variant, list[StoredEntry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.method, entry.seed)):
        by_variant[entry.variant].append(entry)
    boards = [_board(store, own) for own in by_variant.values()]
    return sorted(boards, key=lambda board: (board.task.simulated, board.task.name, str(board.variant)))


def _board(store: Store, entries: list[StoredEntry]) -> Board:
    newest_first = sorted(entries, key=lambda entry: entry.finished, reverse=True)
    latest = newest_first[0]
    samples = cache(store.samples)
    results: dict[str, list[Result]] = defaultdict(list)
    failed = []
    outdated = []
    for entry in entries:
        if change := _what_changed(store, entry, newest_first):
            outdated.append((entry, change))
        elif entry.failures:
            failed.append(entry)
        else:
            try:
                results[entry.method].append(_scored(store, entry, samples(entry.data)))
            except DamagedError as error:
                failed.append(_as_failed(entry, f"{error}. Run it again."))
            except Exception as error:  # A user's scorer may raise anything, which must not hide the others.
                failed.append(_as_failed(entry, f"it cannot be scored: {describe_error(error)}"))
    # The mean of the seeds that happened to finish would flatter a method.
    incomplete = {entry.method for entry in failed}
    rows = [Row(method, own) for method, own in results.items() if method not in incomplete]
    return Board(latest.variant, latest.facts, ranked(rows), failed, outdated)


def _scored(store: Store, entry: StoredEntry, samples: pd.DataFrame) -> Result:
    cells, predictions = store.outcome(entry, samples)
    task = entry.facts
    scorer = load_scorer(task.scorer, task.folder)(predictions, samples)
    if not math.isfinite(scorer.merit(task.primary_metric)):
        raise InputError(f"its {task.primary_metric} is {scorer.overall[task.primary_metric]}.")
    return Result(entry, task, cells, scorer)


def _as_failed(entry: StoredEntry, reason: str) -> StoredEntry:
    failures = [Failure(fold=fold, reason=reason) for fold in range(len(entry.cells))]
    return entry.model_copy(update={"cells": [], "failures": failures})


def _what_changed(store: Store, entry: StoredEntry, newest_first: list[StoredEntry]) -> str | None:
    """Why `entry` cannot be compared with the latest runs on its board, if it cannot."""
    if _task_version(entry) != _task_version(newest_first[0]):
        return "ran on another version of this task"
    if entry.features and entry.features != next(each.features for each in newest_first if each.features):
        return "ran on another version of this task's features"
    if (
        entry.configuration
        != next(each for each in newest_first if each.method == entry.method).configuration
    ):
        return "ran with another spec or budget than the method's latest run"
    if edited := store.edited_files(entry):
        return f"ran before {Path(edited[0]).name} was edited"
    return None


def _task_version(entry: StoredEntry) -> tuple[str, ...]:
    return entry.data, entry.facts.scorer, entry.facts.primary_metric
