"""Lays a board out as plain text cells, for the terminal and for Markdown alike."""

from collections import Counter
from dataclasses import dataclass

from kevbench.evaluation.intervals import Estimate
from kevbench.reporting.standings import Board, Result
from kevbench.runner.records import Entry


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    dispensable: tuple[str, ...] = ()
    """Columns to leave out, first to last, on a narrow terminal."""

    def fitted(self, width: int) -> "Table":
        columns = list(zip(self.header, *self.rows, strict=True))
        for name in self.dispensable:
            if sum(max(map(len, column)) + 2 for column in columns) - 2 > width:
                columns = [column for column in columns if column[0] != name]
        header, *rows = map(list, zip(*columns, strict=True))
        return Table(header, rows)


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Table]
    notes: list[str]


def section(board: Board) -> Section:
    tables = [_ranking(board)]
    if board.tied is None:
        tables.append(_by_group(board))
    return Section(board.title, tables, [*_verdict(board), *_problems(board)])


def _ranking(board: Board) -> Table:
    primary = board.task.primary_metric
    shown = (m for result in board.results for m in result.scorer.headline if m in result.estimates)
    others = [metric for metric in dict.fromkeys(shown) if metric != primary]
    header = ["method", f"{primary} (95%)", *others, "trials", "tune s", "run s", "device"]
    rows = [
        [
            _name(result.entry) + (" *" if result.entry.method in (board.tied or ()) else ""),
            with_interval(result.estimates[primary]),
            *(f"{result.estimates[m].value:.3f}" if m in result.estimates else "" for m in others),
            str(result.entry.trials),
            _seconds(result.costs["tune_s"]),
            _seconds(result.costs["fit_s"] + result.costs["predict_s"]),
            result.device,
        ]
        for result in board.results
    ]
    for status, entries in (("FAILED", board.failed), ("outdated", board.outdated)):
        rows += [[_name(entry), status, *[""] * (len(header) - 2)] for entry in entries]
    return Table(header, rows, ("trials", "tune s", *(m for m in reversed(others) if m != "f1"), "device"))


def _by_group(board: Board) -> Table:
    primary, groups = board.task.primary_metric, board.results[0].scorer.group_names

    def row(result: Result) -> list[str]:
        scores = result.uncertainty.by_group()
        return [result.entry.method, *(f"{scores[group][primary]:.3f}" for group in groups)]

    return Table([f"{primary} by group", *groups], [row(result) for result in board.results])


def _verdict(board: Board) -> list[str]:
    if not board.results:
        return []
    groups = board.results[0].uncertainty.groups
    if board.tied is None:
        basis = f"With only {groups} groups these are t intervals, and no winner is declared."
    else:
        basis = f"* is the best, or statistically tied with it (paired bootstrap of {groups} groups)."
    hardware = " + ".join(sorted({result.hardware for result in board.results}))
    return [basis, f"Times are for one fold on one thread; run is fit plus predict. Hardware: {hardware}."]


def _problems(board: Board) -> list[str]:
    notes = []
    for entry in board.failed:
        folds = len(entry.cells) + len(entry.failures)
        for reason, count in Counter(failure.reason for failure in entry.failures).items():
            notes.append(f"{entry.method} failed in {count} of {folds} folds: {reason}")
    return notes + [
        f"{entry.method} ran on another version of this task. Run it again." for entry in board.outdated
    ]


def _name(entry: Entry) -> str:
    marks = [mark for mark, holds in (("control", entry.is_control), ("K given", entry.count_given)) if holds]
    return f"{entry.method} ({', '.join(marks)})" if marks else entry.method


def with_interval(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:.3f}-{estimate.high:.3f})"
    return f"{estimate.value:.3f}{interval}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}"
