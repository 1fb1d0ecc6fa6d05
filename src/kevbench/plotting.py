"""What all figures share. They are made without pyplot, so they need no screen and leave no global state."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_MOST_CLASSES_NAMED = 25


def new_figure(title: str, width: float, height: float) -> Figure:
    """Return an empty figure with this `title`, and this `width` and `height` in inches."""
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    figure.suptitle(plain(title), size=11)
    return figure


def confusion_figure(counts: pd.DataFrame, title: str) -> Figure:
    """Return a figure of the confusion matrix `counts`, shaded by the share of each true class."""
    side = matrix_side(counts)
    figure = new_figure(title, side + 1.2, side)
    axes = figure.subplots()
    draw_matrix(
        axes,
        counts.div(counts.sum(axis=1).clip(lower=1), axis=0),
        counts.astype(str),
        "share of the true class",
    )
    axes.set(xlabel="predicted class", ylabel="true class")
    return figure


def matrix_side(matrix: pd.DataFrame) -> float:
    """Return the side in inches that suits a drawing of `matrix`."""
    return min(12, 3.2 + 0.38 * len(matrix))


def draw_matrix(axes: Axes, shares: pd.DataFrame, texts: pd.DataFrame, meaning: str) -> None:
    """Cells shaded from 0 to 1, with the text on those above 0."""
    values = shares.fillna(0).to_numpy()
    axes.figure.colorbar(axes.imshow(values, cmap="Blues", vmin=0, vmax=1), label=meaning, shrink=0.7)
    if len(shares) <= _MOST_CLASSES_NAMED:
        axes.set_xticks(range(shares.shape[1]), map(plain, shares.columns), rotation=40, ha="right")
        axes.set_yticks(range(shares.shape[0]), map(plain, shares.index))
        for row, column in np.argwhere(values):
            colour = "white" if values[row, column] > 0.5 else "black"
            axes.text(column, row, texts.iat[row, column], ha="center", va="center", color=colour, size=8)


def plain(text: object) -> str:
    """Return `text` escaped, so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")
