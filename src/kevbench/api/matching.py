"""Counterpart search for a user's own pair of catalogues."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from astropy.table import Table
from astropy.units import Quantity

from kevbench.errors import InputError, error_context, suggestion
from kevbench.io.tables.columns import numbers, required_column, without_impossible_nines
from kevbench.io.tables.files import as_frame, read_table
from kevbench.io.tables.passthrough import rename_collisions, typed, with_room_for_gaps
from kevbench.io.tables.quantities import DEC_NAMES, RA_NAMES, factor, sky_positions, stated_unit
from kevbench.signal.arrays import FloatArray
from kevbench.signal.crossmatch import STRATEGIES, counterparts, pairs_within
from kevbench.signal.sky import Positions

logger = logging.getLogger(__name__)

Catalogue: TypeAlias = pd.DataFrame | Table | str | PathLike[str]
MAX_RADIUS_ARCSEC = 3600
_SOURCES_TO_CHECK_COVERAGE = 2000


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
    """Finds each source's counterpart in another catalogue.

    Parameters
    ----------
    sources, catalogue
        Each a file, a DataFrame or an astropy Table, with ICRS positions.
    radius_arcsec
        How far from a source its counterpart may be.
    counterpart
        `nearest`, `brightest` (which needs `magnitude`) or `likelihood-ratio` (which needs `error_arcsec`).
    magnitude
        The name of the catalogue's column of magnitudes.
    error_arcsec
        The sources' 1 sigma error in each coordinate, as a number or the name of a column.
    source_position, catalogue_position
        The names of the RA and Dec columns, if they are not the usual ones.

    Returns
    -------
    DataFrame
        Every row of `sources`, with `match_row`, `match_separation_arcsec`, `match_candidates` and the
        columns of its counterpart, if it has one. The likelihood ratio adds `match_reliability`.
    """
    radius_arcsec = _in_arcsec(radius_arcsec)
    error_arcsec = _in_arcsec(error_arcsec)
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
        ours = sky_positions(left, source_position)
        errors = None if error_arcsec is None else _position_errors(left, error_arcsec, ours)
    with error_context("The catalogue"):
        right = _table(catalogue, catalogue_position)
        theirs = sky_positions(right, catalogue_position)
        magnitudes = None if magnitude is None else _magnitudes(right, magnitude)
    try:
        if counterpart == "likelihood-ratio":
            _check_field_is_covered(ours, theirs, radius_arcsec)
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
    if not isinstance(given, str | PathLike):
        return as_frame(given)
    table = read_table(Path(given).expanduser(), position or (*RA_NAMES, *DEC_NAMES), keep_blank_rows=True)
    for note in table.attrs["notes"]:
        logger.info(f"{given}: {note}")
    return typed(table)


def _position_errors(sources: pd.DataFrame, given: str | float, positions: Positions) -> FloatArray:
    errors: Any = given
    if isinstance(given, str):
        unit = stated_unit(sources, str(required_column(sources, given).name))
        errors = numbers(sources, [given])[given] * factor(unit, "arcsec", f"'{given}'")
    errors = np.broadcast_to(np.asarray(errors, float), len(sources))
    if not (errors[positions.known] > 0).all():
        raise InputError("every position error must be above zero.")
    return np.asarray(errors)


def _magnitudes(catalogue: pd.DataFrame, name: str) -> FloatArray:
    """Without placeholders, since a -99 would be the brightest of all."""
    values, notes = without_impossible_nines(numbers(catalogue, [name], any_gap_mark=True), True)
    for note in notes:
        logger.info(note)
    return np.asarray(values[name])


def _check_field_is_covered(sources: Positions, catalogue: Positions, radius_arcsec: float) -> None:
    """The likelihood ratio counts unrelated objects out to two radii, and a cone search may stop short.

    The circle of one radius and the three rings from there to two have equal areas, so unrelated objects
    fill them equally.
    """
    some = sources.take(sources.known[:: len(sources.known) // _SOURCES_TO_CHECK_COVERAGE + 1])
    pairs = pairs_within(some, catalogue, 2 * radius_arcsec)
    ring = (pairs["separation_arcsec"] / radius_arcsec) ** 2 // 1
    # Only one object in each circle can be the counterpart.
    unrelated_in_circle = pairs["source"][ring == 0].duplicated().sum()
    expected = max(unrelated_in_circle, (ring == 1).sum())
    outermost = (ring >= 3).sum()
    if outermost < min(expected / 2, expected - 3 * np.sqrt(expected + outermost)):
        raise InputError(
            f"The catalogue thins out short of {2 * radius_arcsec:g} arcsec from the sources, as if it were "
            "the result of a cone search. The likelihood ratio counts unrelated objects out to twice "
            "'radius_arcsec'. Fetch the catalogue that far, or use half the radius of your search."
        )
