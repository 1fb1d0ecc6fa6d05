"""The classes of all windows along time."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kevbench.drawing import COLOURS, new_figure, plain

_MARKERS = "os^"


def timeline(windows: pd.DataFrame) -> dict[str, Figure]:
    """The brightness of each window above a lane for each class."""
    time, time_label = _time_axis(windows)
    classes = [name.removeprefix("p_") for name in windows if name.startswith("p_")] or sorted(
        set(windows["label"])
    )
    figure = new_figure("Variability class of each window", 11, 3.6 + 0.22 * len(classes))
    curve, lanes = figure.subplots(2, sharex=True, height_ratios=(3, 0.22 * len(classes)))
    for lane, name in enumerate(classes):
        chosen = windows["label"] == name
        style = {
            "color": COLOURS[lane % 7],
            "marker": _MARKERS[lane // 7 % 3],
            "markersize": 4,
            "linestyle": "",
        }
        curve.plot(time[chosen], windows["mcrab"][chosen], **style)
        lanes.plot(time[chosen], np.full(chosen.sum(), lane), **style)
    curve.set(ylabel="mean intensity (mCrab)")
    lanes.set(xlabel=time_label, ylabel="class", ylim=(len(classes) - 0.5, -0.5))
    lanes.set_yticks(range(len(classes)), map(plain, classes))
    lanes.grid(axis="y", alpha=0.3)
    lanes.ticklabel_format(axis="x", useOffset=False, style="plain")
    return {"timeline": figure}


def _time_axis(windows: pd.DataFrame) -> tuple[pd.Series, str]:
    if "mjd" in windows and windows["mjd"].notna().all():
        return windows["mjd"], "MJD"
    middle = (windows["t_start"] + windows["t_stop"]) / 2
    if "file" not in windows:
        return middle - windows["t_start"].min(), "time since the first window began (s)"
    by_file = windows.groupby("file", sort=False)
    first, last = by_file["t_start"].min(), by_file["t_stop"].max()
    shifts = (last - first).cumsum() - last
    return middle + windows["file"].map(shifts), "time with the files laid end to end (s)"
