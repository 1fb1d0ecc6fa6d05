"""The paper's pipeline from photon lists to windows and their statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveFloat
from scipy.ndimage import uniform_filter1d

from kevbench.dataset import Dataset, FileSamples
from kevbench.io.astro.events import region_of
from kevbench.io.astro.series import Binning, read_series
from kevbench.signal.curve_features import fourier_features
from kevbench.signal.events import ALL_ENERGIES
from kevbench.signal.window_statistics import window_statistics
from kevbench.signal.windows import Stretch, Windows
from kevbench.specs.base import Settings
from kevbench.tracks.windowing import file_windows, windows_dataset

# One bin holds too few photons for a colour.
_BINS_PER_COLOUR = 64

_LEVELS = ["min", "q25", "median", "q75", "max"]


class Observation(NamedTuple):
    name: str
    label: str
    group: str
    stretches: Sequence[Stretch]


def binning_of(settings: Settings, ra: float | None = None, dec: float | None = None) -> Binning:
    hard_kev = float(settings["hard_kev"])
    return Binning(
        float(settings["bin_s"]),
        "energy" if settings["weight"] == "energy" else "counts",
        (ALL_ENERGIES, (hard_kev, np.inf)) if hard_kev else (),
        region_of(float(settings.get("radius_arcsec", 0)), ra, dec),
    )


def observations_dataset(observations: Iterable[Observation], settings: Settings) -> Dataset:
    stretches: list[Stretch] = []
    about = []
    for *facts, own in observations:
        stretches += map(_with_colour, own)
        about += [facts] * len(own)
    return windows_dataset(stretches, pd.DataFrame(about, columns=["name", "label", "group"]), settings)


def read(
    path: Path,
    settings: Settings,
    *,
    radius_arcsec: PositiveFloat | None = None,
    ra: FiniteFloat | None = None,
    dec: FiniteFloat | None = None,
    stride_s: PositiveFloat | None = None,
) -> FileSamples:
    """An event file, as the record of one object."""
    given = {"radius_arcsec": radius_arcsec, "stride_s": stride_s}
    settings = settings | {name: value for name, value in given.items() if value}
    series = read_series(path, binning_of(settings, ra, dec))
    samples = file_windows(replace(series, stretches=list(map(_with_colour, series.stretches))), settings)
    return replace(samples, objects=[path.name] * len(samples.inputs))


def _with_colour(stretch: Stretch) -> Stretch:
    """A second band, of the hard photons, becomes their running share."""
    if len(stretch.rates) == 1:
        return stretch
    total, hard = uniform_filter1d(stretch.rates, _BINS_PER_COLOUR, axis=1)
    share = np.divide(hard, total, out=np.zeros_like(hard), where=total > 1e-9)
    return replace(stretch, rates=np.stack([stretch.rates[0], share]))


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
