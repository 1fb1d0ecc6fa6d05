"""Figures that every task has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kevbench.drawing import COLOURS, new_figure, plain
from kevbench.runner.records import CellRecord

_MOST_CLASSES_ANNOTATED = 25


def confusion_figure(counts: pd.DataFrame, title: str) -> Figure:
    side = min(12, 3.2 + 0.38 * len(counts))
    figure = new_figure(title, side + 1.2, side)
    axes = figure.subplots()
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8
    )
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(counts) <= _MOST_CLASSES_ANNOTATED:
        axes.set_xticks(range(counts.shape[1]), map(plain, counts.columns), rotation=40, ha="right")
        axes.set_yticks(range(counts.shape[0]), map(plain, counts.index))
        for row, column in np.argwhere(counts.to_numpy()):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, str(counts.iat[row, column]), ha="center", va="center", color=colour, size=8
            )
    return figure


def tuning_figure(cells: Sequence[CellRecord], metric: str, lower_is_better: bool, title: str) -> Figure:
    figure = new_figure(title, 7, 4)
    axes = figure.subplots()
    for fold, cell in enumerate(cells):
        colour = COLOURS[fold % len(COLOURS)]
        trials = pd.DataFrame([(t.state, t.score) for t in cell.trials], columns=["state", "score"])
        complete = trials["score"].astype(float).where(trials["state"] == "complete")
        best = (complete.cummin() if lower_is_better else complete.cummax()).ffill()
        axes.step(best.index, best, where="post", color=colour, label=f"fold {fold}" if fold < 10 else None)
        axes.plot(complete, "o", color=colour, markersize=4)
        axes.plot(trials["score"][trials["state"] == "pruned"], "x", color=colour, markersize=4, alpha=0.6)
    axes.plot([], "o", color="grey", markersize=4, label="complete")
    axes.plot([], "x", color="grey", markersize=4, label="pruned")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        xlabel="trial (0 is the defaults)", ylabel=f"{plain(metric)} on the inner folds; line: best so far"
    )
    figure.legend(loc="outside right center", frameon=False)
    return figure
