"""The paper's pipeline from photon lists to windows and their statistics."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.curve_features import fourier_features
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Stretch, Windows
from kevbench.specs.base import Settings
from kevbench.tracks.recordings import as_inputs, read
from kevbench.tracks.windowing import windows_dataset

__all__ = ["Observation", "features", "observations_dataset", "read"]

_LEVELS = ["min", "q25", "median", "q75", "max"]


class Observation(NamedTuple):
    """The binned events of one file. `group` is the object."""

    name: str
    label: str
    group: str
    stretches: Sequence[Stretch]


def observations_dataset(observations: Iterable[Observation], settings: Settings) -> Dataset:
    """Return the windows of all observations, with their labels and groups."""
    stretches: list[Stretch] = []
    about = []
    for observation in observations:
        stretches += [as_inputs(stretch, settings) for stretch in observation.stretches]
        about += [(observation.name, observation.label, observation.group)] * len(observation.stretches)
    return windows_dataset(stretches, pd.DataFrame(about, columns=["name", "label", "group"]), settings)


def features(windows: Windows, settings: Settings) -> pd.DataFrame:
    """Return each window's statistics. The first band is the intensity, and any other a colour."""
    table = window_statistics(windows)
    chosen = settings["features"]
    if chosen == "brightness-free":
        level = table.pop("mean").abs().replace(0, np.nan)
        table[_LEVELS] = table[_LEVELS].div(level, axis=0).fillna(0)
        table = table.drop(columns="std").rename(columns={name: f"{name}/mean" for name in _LEVELS})
    if chosen != "paper":
        table = table.join(fourier_features(windows))
    colours = (window_statistics(windows, n).add_prefix(f"colour{n}_") for n in range(1, len(windows.series)))
    return pd.concat([table, *colours], axis=1)
