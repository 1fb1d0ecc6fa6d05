"""What all figures share. They are made without pyplot, so they need no screen and leave no global state."""

from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's, which colour-blind readers can tell apart."""


def new_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    figure.suptitle(plain(title), size=11)
    return figure


def plain(text: object) -> str:
    """Keeps matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")
