"""Reads a user's catalogue for `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import FileSamples
from kevbench.errors import InputError
from kevbench.io.columns import numbers
from kevbench.io.positions import DEC_NAMES, RA_NAMES, sky_positions
from kevbench.io.tables import read_table
from kevbench.specs.base import Settings
from kevbench.tracks.sources.columns import ATTRIBUTES, MAGNITUDES, POSITION, VARIABILITY, X_RAY_FLUXES

# Catalogues write these for "not measured". None is a possible magnitude, flux, error or parallax.
_PLACEHOLDERS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999, -9.999995e8)
_MAGNITUDE_PLACEHOLDERS = (99, 99.9, 99.99, 99.999, 999, 9999)
_POSSIBLE = {
    **dict.fromkeys(X_RAY_FLUXES, (-1e-12, 1e-5, "a flux in erg/s/cm2")),
    **dict.fromkeys(VARIABILITY, (0, 1, "a probability from 0 to 1")),
    **dict.fromkeys(MAGNITUDES, (-8, 40, "a magnitude")),
}


def read(path: Path, settings: Settings) -> FileSamples:
    names = ATTRIBUTES[str(settings["attributes"])]
    if names == POSITION:
        table = read_table(path, (*RA_NAMES, *DEC_NAMES))
        return FileSamples(pd.DataFrame(dict(zip(POSITION, sky_positions(table), strict=True))), table)
    table = read_table(path, names)
    values = numbers(table, names)
    is_placeholder = _is_one_of(values, _PLACEHOLDERS)
    is_placeholder |= _is_one_of(values, _MAGNITUDE_PLACEHOLDERS) & values.columns.str.endswith("mag")
    values = values.mask(is_placeholder)
    for name in values.columns.intersection(list(_POSSIBLE)):
        low, high, meaning = _POSSIBLE[name]
        if (impossible := values[name].dropna().loc[lambda column: ~column.between(low, high)]).size:  # noqa: B023
            place = f"{table.index.name} {impossible.index[0]}"
            raise InputError(f"{impossible.iloc[0]:g} in column '{name}', {place}, is not {meaning}.")
    notes = [f"Took {count} values such as -99 as missing." for count in [is_placeholder.sum()] if count]
    if empty := int(values.isna().all(axis=1).sum()):
        notes.append(f"{empty} rows have no values at all, so their class says nothing about them.")
    return FileSamples(values.reset_index(drop=True), table, notes=notes)


def _is_one_of(values: pd.DataFrame, placeholders: tuple[float, ...]) -> np.ndarray:
    # Compared in single precision, as FITS often stores them.
    return np.isin(values.to_numpy().clip(-1e30, 1e30).astype(np.float32), np.array(placeholders, np.float32))
