"""Reads a user's light curve or event file for `predict`, and slides the model's window along it."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import FiniteFloat, PositiveFloat

from kevbench.dataset import FileSamples
from kevbench.errors import InputError
from kevbench.io.events import region_of
from kevbench.io.light_curves import TextLayout
from kevbench.io.series import Binning, read_series
from kevbench.signal.windows import Windows
from kevbench.specs.base import Settings
from kevbench.tracks.variability.windowing import in_mcrab
from kevbench.tracks.windowing import file_windows

# Far below any source whose class can be seen, so the units must be wrong.
_FAINTEST_MCRAB = 0.01


def read(
    path: Path,
    settings: Settings,
    *,
    crab_rate: PositiveFloat | None = None,
    background: FiniteFloat = 0.0,
    stride_s: PositiveFloat | None = None,
    rate_column: int | str | None = None,
    time_unit: Literal["s", "d"] | None = None,
    file_bin_s: PositiveFloat | None = None,
    radius_arcsec: PositiveFloat | None = None,
    ra: FiniteFloat | None = None,
    dec: FiniteFloat | None = None,
) -> FileSamples:
    binning = Binning(float(settings["bin_s"]), region=region_of(radius_arcsec, ra, dec))
    series = read_series(path, binning, TextLayout(rate_column, time_unit, file_bin_s))
    net = [replace(each, rates=each.rates - background / len(each.rates)) for each in series.stretches]
    samples = file_windows(
        replace(series, stretches=net), settings | {"stride_s": stride_s or settings["stride_s"]}
    )
    windows = in_mcrab(Windows.of(samples.inputs), crab_rate or float(settings["crab_rate"]))
    levels = np.concatenate([batch.sum(axis=1).mean(axis=1, dtype=float) for batch in windows.batches()])
    if (typical := np.median(levels)) < _FAINTEST_MCRAB:
        raise InputError(f"it would be {typical:.2g} mCrab, so its units are off. Use --set crab_rate=...")
    notes = list(samples.notes)
    if crab_rate is None:
        notes.append(
            f"Took 1 Crab as {settings['crab_rate']:g} counts/s. If it is not, use --set crab_rate=..."
        )
    return FileSamples(windows, samples.carried.assign(mcrab=levels), notes=notes)
