"""Counterpart search for a user's own pair of catalogues."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from astropy.table import Table
from astropy.units import Quantity

from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.tables.columns import numbers
from kevbench.io.tables.files import from_astropy, read_table
from kevbench.io.tables.passthrough import rename_collisions, typed, with_room_for_gaps
from kevbench.io.tables.quantities import DEC_NAMES, RA_NAMES, factor, sky_positions, stated_unit
from kevbench.signal.crossmatch import STRATEGIES, counterparts

Catalogue: TypeAlias = pd.DataFrame | Table | str | PathLike[str]
MAX_RADIUS_ARCSEC = 3600


def match(
    sources: Catalogue,
    catalogue: Catalogue,
    *,
    radius_arcsec: float,
    counterpart: str = "nearest",
    magnitude: str | None = None,
    error_arcsec: str | float | None = None,
    source_position: tuple[str, str] | None = None,
    catalogue_position: tuple[str, str] | None = None,
) -> pd.DataFrame:
    """Every row of `sources`, beside the row of `catalogue` that is its counterpart, if it has one.

    counterpart: `nearest`, `brightest` (needs `magnitude`, a column of the catalogue) or `likelihood-ratio`
        (needs `error_arcsec`, the sources' 1 sigma error in each coordinate, as a number or a column).
    source_position, catalogue_position: the RA and Dec columns, if their names are not the usual ones.
    """
    radius_arcsec, error_arcsec = _in_arcsec(radius_arcsec), _in_arcsec(error_arcsec)
    if counterpart not in STRATEGIES:
        raise InputError(f"'counterpart' cannot be '{counterpart}'. {suggestion(counterpart, STRATEGIES)}")
    if not 0 < radius_arcsec <= MAX_RADIUS_ARCSEC:
        raise InputError(
            f"'radius_arcsec' must be above 0 and at most {MAX_RADIUS_ARCSEC}, not {radius_arcsec}."
        )
    if counterpart == "brightest" and magnitude is None:
        raise InputError("To take the brightest, give 'magnitude': the name of a column of the catalogue.")
    with error_context("The sources"):
        left = _table(sources, source_position)
        ours, errors = sky_positions(left, source_position), None
        if error_arcsec is not None:
            given = error_arcsec
            if isinstance(given, str):
                given = numbers(left, [given])[given] * factor(
                    stated_unit(left, given), "arcsec", f"'{given}'"
                )
            errors = np.broadcast_to(np.asarray(given, float), len(left))
            if not (errors[ours.known] > 0).all():
                raise InputError("every position error must be above zero.")
    with error_context("The catalogue"):
        right = _table(catalogue, catalogue_position)
        theirs = sky_positions(right, catalogue_position)
        magnitudes = None if magnitude is None else numbers(right, [magnitude])[magnitude].to_numpy()
    try:
        found = counterparts(ours, theirs, counterpart, radius_arcsec, magnitudes, errors)
    except ValueError as error:
        raise InputError(str(error)) from None
    rows = found.pop("counterpart")
    chosen = with_room_for_gaps(right.iloc[rows[rows >= 0]]).set_axis(rows.index[rows >= 0])
    found = found.assign(row=rows.astype("Int64").mask(rows < 0)).add_prefix("match_")
    joined = rename_collisions(left, found, "{}_before".format).reset_index(drop=True).join(found)
    joined = joined.join(rename_collisions(chosen, joined, "{}_counterpart".format))
    return joined.set_axis(left.index) if isinstance(sources, pd.DataFrame) else joined


def _in_arcsec(value: Any) -> Any:
    return (
        value.value * factor(str(value.unit), "arcsec", "An angle") if isinstance(value, Quantity) else value
    )


def _table(given: Catalogue, position: Sequence[str] | None) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, Table):
        return from_astropy(given)
    return typed(read_table(Path(given).expanduser(), position or (*RA_NAMES, *DEC_NAMES)))
