"""What table methods see of a window: the paper's ten statistics, or one of two other sets."""

import numpy as np
import pandas as pd

from kevbench.signal.curve_features import fourier_features
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Windows
from kevbench.specs.base import Settings

_LEVELS = ["min", "q25", "median", "q75", "max"]


def features(windows: Windows, settings: Settings) -> pd.DataFrame:
    """The first band is the intensity. Any other is a colour, and gives its own ten statistics."""
    table, chosen = window_statistics(windows), settings["features"]
    if chosen == "brightness-free":
        level = table.pop("mean").abs().replace(0, np.nan)
        table[_LEVELS] = table[_LEVELS].div(level, axis=0).fillna(0)
        table = table.drop(columns="std").rename(columns={name: f"{name}/mean" for name in _LEVELS})
    if chosen != "paper":
        table = table.join(fourier_features(windows))
    colours = (window_statistics(windows, n).add_prefix(f"colour{n}_") for n in range(1, len(windows.series)))
    return pd.concat([table, *colours], axis=1)
