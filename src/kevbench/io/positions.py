"""The sky positions in a user's table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from astropy.coordinates import Angle

from kevbench.errors import InputError
from kevbench.io.columns import find_any_column, is_numbers, normalised, numbers
from kevbench.io.units import factor, stated_unit
from kevbench.signal.arrays import Floats
from kevbench.signal.sky import Positions

_SUFFIXES = ("", "_icrs", "_j2000", "_deg")
RA_NAMES = (*(f"ra{suffix}" for suffix in _SUFFIXES), "right_ascension", "alpha_j2000")
DEC_NAMES = (
    *(f"{name}{suffix}" for suffix in _SUFFIXES for name in ("dec", "de")),
    "declination",
    "delta_j2000",
)


def sky_positions(table: pd.DataFrame, names: tuple[str, str] | None = None) -> Positions:
    """From degrees, the unit that the table states, or sexagesimal text with RA in hours."""
    ra_column = _column(table, RA_NAMES if names is None else names[:1], "ra")
    dec_column = _column(table, DEC_NAMES if names is None else names[1:], "dec")
    ra, dec = _degrees(table, ra_column, "hourangle"), _degrees(table, dec_column, "deg")
    for column, is_impossible in ((ra_column, np.abs(ra) > 360), (dec_column, np.abs(dec) > 90)):
        if is_impossible.any():
            raise InputError(
                f"'{column[is_impossible].iloc[0]}' in column '{column.name}' is not on the sky."
            )
    return Positions(ra, dec)


def position_columns(table: pd.DataFrame) -> tuple[str, ...]:
    """The names of its RA and Dec, or nothing if it lacks either."""
    try:
        return _column(table, RA_NAMES, "ra").name, _column(table, DEC_NAMES, "dec").name
    except InputError:
        return ()


def _column(table: pd.DataFrame, spellings: Sequence[str], ending: str) -> pd.Series:
    if (found := find_any_column(table, spellings)) is not None:
        return found
    # A catalogue may put its own name first, as in CSCv2_RA; e_RA is an error.
    prefixed = [
        name
        for name in table
        if re.fullmatch(rf"(?!(e|err|pm|sig|sigma|d|delta|offset|sep)[_.]).+[_.]{ending}", str(name), re.I)
    ]
    if len(prefixed) == 1 and len(spellings) > 1:
        return table[prefixed[0]]
    raise InputError(f"no column '{spellings[0]}'. Name the two columns that hold the position.")


def _degrees(table: pd.DataFrame, column: pd.Series, sexagesimal_unit: str) -> Floats:
    try:
        if is_numbers(column):
            values = numbers(table, [column.name])[column.name].to_numpy()
            return np.asarray(values * factor(stated_unit(table, column.name), "deg", "it"))
        text = normalised(column)
        if (is_decimal := text.notna() & ~text.str.contains(r"[\s:hd°]", na=False)).any():
            raise ValueError(f"'{text[is_decimal].iloc[0]}' is not like the other rows")
        degrees = np.full(len(text), np.nan)
        degrees[text.notna()] = Angle(text.dropna().tolist(), sexagesimal_unit).deg
    except (ValueError, TypeError) as error:
        raise InputError(f"column '{column.name}' does not hold angles: {error}") from None
    return degrees
