"""The course of tuning and of training, as figures."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kevbench.drawing import COLOURS, new_figure, plain
from kevbench.runner.records import CellRecord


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


def training_figure(cells: Sequence[CellRecord], title: str) -> Figure:
    names = list(dict.fromkeys(name for cell in cells for name in cell.curves))
    figure = new_figure(title, 1 + 4 * len(names), 4)
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for fold, cell in enumerate(cells):
            values = cell.curves.get(name, [])
            axes.plot(
                range(1, len(values) + 1), values, color=COLOURS[fold % len(COLOURS)], label=f"fold {fold}"
            )
        axes.set(xlabel="epoch", ylabel=plain(name).replace("_", " "))
    figure.axes[0].legend(frameon=False)
    return figure
