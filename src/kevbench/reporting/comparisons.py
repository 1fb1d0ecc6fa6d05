"""Figures across methods: score against time, and the grouped split beside the random one."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from kevbench.evaluation.intervals import Estimate
from kevbench.plotting import COLOURS, new_figure, plain
from kevbench.reporting.sections import Table, with_interval
from kevbench.reporting.standings import Board

_MARKERS = "osD^v"
_MOST_METHODS = 20
Leak = tuple[str, str, str, Estimate, Estimate]
"""A board's title, a method, a metric, and its value grouped and at random."""


def time_figure(board: Board) -> Figure | None:
    if not (timed := [result for result in board.results if "fit_s" in result.costs][:_MOST_METHODS]):
        return None
    figure, metric = new_figure(board.title, 8, 4), board.task.primary_metric
    axes = figure.subplots()
    for place, result in enumerate(timed):
        score, seconds = (
            result.estimates[metric],
            sum(result.costs.get(n, 0) for n in ("tune_s", "fit_s", "predict_s")),
        )
        axes.errorbar(
            seconds,
            score.value,
            _reach(score),
            fmt=_MARKERS[place % 5],
            color=COLOURS[place % 7],
            lw=0.8,
            label=plain(result.entry.method),
        )
    axes.set(
        xscale="log",
        xlabel="time to tune, fit and predict one fold (s)",
        ylabel=f"{plain(metric)} (95% interval)",
    )
    figure.legend(loc="outside right center", frameon=False)
    return figure


def leaks(boards: Sequence[Board]) -> Iterator[Leak]:
    by_settings = {(board.task.name, board.settings_text): board for board in boards}
    for board in boards:
        rest = ",".join(part for part in board.settings_text.split(",") if part != "split=random")
        if rest != board.settings_text and (grouped := by_settings.get((board.task.name, rest))):
            for result in (result for result in board.results if not result.entry.is_control):
                twins = [other for other in grouped.results if other.method == result.method]
                # The one with the same budget, if there is one.
                for twin in ([t for t in twins if t.entry.trials == result.entry.trials] or twins)[:1]:
                    metric = (
                        "row_accuracy" if "row_accuracy" in result.estimates else board.task.primary_metric
                    )
                    yield (
                        grouped.title,
                        result.method,
                        metric,
                        twin.estimates[metric],
                        result.estimates[metric],
                    )


def leak_table(rows: Sequence[Leak]) -> Table:
    cells = [[*row[:3], *map(with_interval, row[3:]), f"{row[4].value - row[3].value:+.3f}"] for row in rows]
    return Table(["task", "method", "metric", "grouped", "random", "difference"], cells)


def leak_figure(rows: Sequence[Leak]) -> Figure:
    figure = new_figure("What a random split adds to a score", 9, 1.6 + 0.27 * len(rows))
    axes = figure.subplots()
    for side, (name, marker, shift) in enumerate(
        (("grouped: unseen objects", "o", -0.15), ("split at random", "D", 0.15))
    ):
        scores = [row[4] if side else row[3] for row in rows]
        reach = np.hstack([_reach(score) for score in scores])
        axes.errorbar(
            [s.value for s in scores],
            np.arange(len(rows)) + shift,
            xerr=reach,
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


def _reach(score: Estimate) -> list[list[float]]:
    return (
        [[0], [0]]
        if score.low is None or score.high is None
        else [[score.value - score.low], [score.high - score.value]]
    )
