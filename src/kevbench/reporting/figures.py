"""Figures across methods: score against time, and the grouped split beside the random one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from kevbench.evaluation.intervals import Estimate
from kevbench.plotting import COLOURS, new_figure, plain
from kevbench.reporting.boards import Board
from kevbench.reporting.sections import Table, with_interval

_MARKERS = "osD^v"
_MOST_METHODS = 20


class SplitComparison(NamedTuple):
    """One method's score on a task's grouped split and on its random one."""

    title: str
    method: str
    metric: str
    grouped: Estimate
    at_random: Estimate


def time_figure(board: Board) -> Figure | None:
    """Return each method's score on `board` against its time, or None if no time is known."""
    timed = [row for row in board.rows if "fit_s" in row.costs][:_MOST_METHODS]
    if not timed:
        return None
    metric = board.task.primary_metric
    figure = new_figure(board.title, 8, 4)
    axes = figure.subplots()
    for place, row in enumerate(timed):
        score = row.estimates[metric]
        seconds = sum(row.costs.get(name, 0) for name in ("tune_s", "fit_s", "predict_s"))
        axes.errorbar(
            seconds,
            score.value,
            _error_bar(score),
            fmt=_MARKERS[place % len(_MARKERS)],
            color=COLOURS[place % len(COLOURS)],
            lw=0.8,
            label=plain(row.name),
        )
    axes.set(
        xscale="log",
        xlabel="time to tune, fit and predict one fold (s)",
        ylabel=f"{plain(metric)} (95% interval)",
    )
    # Within two decades, Matplotlib's own labels of the minor ticks run into each other.
    shortest, longest = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if longest < 1000 * shortest else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside right center", frameon=False)
    return figure


def split_comparisons(boards: Sequence[Board]) -> Iterator[SplitComparison]:
    """Yield each method that `boards` hold on both a grouped and a random split."""
    by_variant = {board.variant: board for board in boards}
    for board in boards:
        grouped = by_variant.get(board.variant.without("split"))
        if grouped is None or grouped is board:
            continue
        for row in board.rows:
            twins = [other for other in grouped.rows if other.entry.method == row.entry.method]
            if twins and not row.is_control:
                twin = next((each for each in twins if each.entry.trials == row.entry.trials), twins[0])
                metric = "row_accuracy" if "row_accuracy" in row.estimates else board.task.primary_metric
                scores = twin.estimates[metric], row.estimates[metric]
                yield SplitComparison(grouped.title, row.entry.method, metric, *scores)


def leak_table(rows: Sequence[SplitComparison]) -> Table:
    """Return these comparisons as a table, with what the random split adds."""
    cells = [
        [
            title,
            method,
            metric,
            with_interval(grouped),
            with_interval(at_random),
            f"{at_random.value - grouped.value:+.3f}",
        ]
        for title, method, metric, grouped, at_random in rows
    ]
    return Table(["task", "method", "metric", "grouped", "random", "difference"], cells)


def leak_figure(rows: Sequence[SplitComparison]) -> Figure:
    """Return these comparisons as a figure, with a line for each."""
    figure = new_figure("What a random split adds to a score", 9, 1.6 + 0.27 * len(rows))
    axes = figure.subplots()
    for side, (name, marker, shift) in enumerate(
        (("grouped: unseen objects", "o", -0.15), ("split at random", "D", 0.15))
    ):
        scores = [row.at_random if side else row.grouped for row in rows]
        axes.errorbar(
            [s.value for s in scores],
            np.arange(len(rows)) + shift,
            xerr=np.hstack([_error_bar(score) for score in scores]),
            fmt=marker,
            ms=5,
            lw=0.8,
            color=COLOURS[side],
            label=name,
        )
    axes.set_yticks(range(len(rows)), [plain(f"{method} on {title}") for title, method, *_ in rows], size=8)
    axes.set(xlabel="score, from 0 to 1 (95% interval)", ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _error_bar(score: Estimate) -> list[list[float]]:
    if score.low is None or score.high is None:
        return [[0], [0]]
    return [[score.value - score.low], [score.high - score.value]]
