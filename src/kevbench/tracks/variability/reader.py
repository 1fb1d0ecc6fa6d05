"""Reads a user's light curve for `predict`, and slides the model's window along it."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import FiniteFloat, PositiveFloat

from kevbench.dataset import FileSamples
from kevbench.errors import InputError
from kevbench.io.light_curves import TextLayout, read_light_curve
from kevbench.specs.base import Settings
from kevbench.tracks.variability.windowing import cut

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
) -> FileSamples:
    curve = read_light_curve(path, TextLayout(rate_column, time_unit, file_bin_s))
    stretches = replace(curve, rates=curve.rates - background / len(curve.rates)).stretches()
    given = {name: value for name, value in (("crab_rate", crab_rate), ("stride_s", stride_s)) if value}
    windows, places = cut(stretches, settings | given)
    table = places[["t_start", "t_stop"]].round(6)
    if curve.mjd_of_zero is not None:
        table["mjd"] = curve.mjd_of_zero + (table["t_start"] + table["t_stop"]) / 2 / 86400
    table["mcrab"] = np.concatenate(
        [batch.sum(axis=1).mean(axis=1, dtype=float) for batch in windows.batches()]
    )
    notes = []
    used = set(places["stretch"])
    if short := [stretch.duration_s for number, stretch in enumerate(stretches) if number not in used]:
        notes.append(
            f"{len(short)} stretches, {sum(short):g} s in all, are shorter than a window and have no class."
        )
    if (typical := table["mcrab"].median()) < _FAINTEST_MCRAB:
        raise InputError(f"it would be {typical:.2g} mCrab, so its units are off. Use --set crab_rate=...")
    if crab_rate is None:
        notes.append(
            f"Took 1 Crab as {settings['crab_rate']:g} counts/s. If it is not, use --set crab_rate=..."
        )
    return FileSamples(windows, table, notes=notes)
