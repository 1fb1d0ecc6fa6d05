"""A light curve from an event file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.astro.events import region_of
from kevbench.io.astro.series import Binning, Weight, read_event_series


def bin_events(
    file: str | PathLike[str],
    bin_s: float = 1.0,
    *,
    weight: Weight = "counts",
    bands_kev: Sequence[tuple[float, float]] = (),
    radius_arcsec: float | None = None,
    ra: float | None = None,
    dec: float | None = None,
) -> pd.DataFrame:
    """Make a light curve from an event file.

    Parameters
    ----------
    file : path
        An OGIP event list, which may be gzipped.
    bin_s : float, default=1.0
        The width of a bin in seconds. It cannot be less than the detector's frame time.
    weight : {"counts", "energy"}, default="counts"
        Whether each event adds 1, or its energy in keV.
    bands_kev : sequence of (low, high), optional
        Energy bands, each from `low` up to but not including `high`. By default all events count.
    radius_arcsec : float, optional
        Keep only the events within this distance of the source. By default the whole field is used.
    ra, dec : float, optional
        The source's position in degrees. By default it is the file's target.

    Returns
    -------
    pandas.DataFrame
        Each bin's start `time`, and its `rate` or one `rate_<low>_<high>` a band, in counts or keV a second.
        `attrs["units"]` has the units, and `attrs["notes"]` says what was selected and assumed.
    """
    if not 0 < bin_s < np.inf:
        raise InputError(f"'bin_s' must be above 0 seconds, not {bin_s:g}.")
    if weight not in get_args(Weight):
        raise InputError(f"'weight' cannot be '{weight}'. {suggestion(weight, get_args(Weight))}")
    if any(not low < high for low, high in bands_kev):
        raise InputError(f"Each energy band must run from low to high, unlike {list(bands_kev)}.")
    path = Path(file).expanduser()
    binning = Binning(bin_s, weight, bands_kev, region_of(radius_arcsec, ra, dec))
    with error_context(path):
        series = read_event_series(path, binning)
        if not series.stretches:
            raise InputError(f"none of its good times is as long as a bin of {bin_s:g} s.")
        if not any(stretch.rates.any() for stretch in series.stretches):
            raise InputError("none of its events lies in those bins and bands. Energies are in keV.")
    names = [f"rate_{low:g}_{high:g}" for low, high in bands_kev] or ["rate"]
    times = np.concatenate([s.start_s + bin_s * np.arange(s.rates.shape[1]) for s in series.stretches])
    rates = np.concatenate([stretch.rates for stretch in series.stretches], axis=1)
    table = pd.DataFrame({"time": times, **dict(zip(names, rates, strict=True))}, copy=False)
    unit = "keV / s" if weight == "energy" else "ct / s"
    table.attrs = {"units": {"time": "s", **dict.fromkeys(names, unit)}, "notes": list(series.notes)}
    return table
