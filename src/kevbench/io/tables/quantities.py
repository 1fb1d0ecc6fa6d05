"""Physical quantities in a table's columns: units, dates and sky positions."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError
from kevbench.io.tables.columns import FUNCTION_CALL, find_any_column, is_numbers, normalised, numbers
from kevbench.signal.arrays import FloatArray
from kevbench.signal.sky import Positions

_SPELLINGS = {
    **dict.fromkeys(("sec", "secs", "seconds", "met"), "s"),
    **dict.fromkeys(("days", "mjd", "jd"), "d"),
    **dict.fromkeys(("mins", "minutes"), "min"),
    **dict.fromkeys(("hrs", "hours"), "h"),
    **dict.fromkeys(("degrees", "j2000", "icrs"), "deg"),
}

_MJD_ZERO = pd.Timestamp("1858-11-17", tz="UTC")
_JD_OF_MJD_ZERO = 2_400_000.5
_EARLIEST_REAL_MJD = 10_000
_PLAUSIBLE_MJD = (0, 100_000)

_SUFFIXES = ("", "_icrs", "_j2000", "_deg")
RA_NAMES = (*(f"ra{suffix}" for suffix in _SUFFIXES), "right_ascension", "alpha_j2000")
DEC_NAMES = (
    *(f"{name}{suffix}" for suffix in _SUFFIXES for name in ("dec", "de")),
    "declination",
    "delta_j2000",
)
_CDS_PARTS = ("RAh", "RAm", "RAs", "DE-", "DEd", "DEm", "DEs")


def stated_unit(table: pd.DataFrame, name: str) -> str | None:
    """A column's unit, from the file's metadata or from brackets after the column's name."""
    in_name = re.search(r"[(\[]\s*(.+?)\s*[)\]]$", str(name))
    if FUNCTION_CALL.match(str(name).strip()):
        in_name = None
    return table.attrs.get("units", {}).get(name) or (in_name[1] if in_name else None)


def factor(unit: str | None, wanted: str, what: str) -> float:
    """What to multiply by to get the wanted unit, which is assumed where none is stated."""
    if (
        not unit
        or unit.strip() == wanted
        or (unit.strip().lower() == wanted.lower() and wanted[0] not in "mM")
    ):
        return 1.0
    from astropy.units import Unit

    name = _SPELLINGS.get(unit.strip().lower(), unit.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(Unit("hourangle" if (name, wanted) == ("h", "deg") else name).to(wanted))
    except ValueError:
        raise InputError(f"{what} is in '{unit}', which cannot be converted to {wanted}.") from None


def to_mjd(column: pd.Series) -> pd.Series:
    """The MJDs of a column of MJD, JD or calendar dates, which are UTC unless they say otherwise."""
    if is_numbers(column):
        days = numbers(column.to_frame(), [column.name])[column.name]
        if days.between(19_000_101, 21_001_231).any():
            return _from_calendar(days.map("{:.0f}".format, na_action="ignore").astype(TEXT_DTYPE))
        if "date" in str(column.name).lower() and "jd" not in str(column.name).lower():
            raise InputError(
                f"column '{column.name}' may hold a spreadsheet's day numbers. If it is MJD, name it so."
            )
        days = days.where(days < _JD_OF_MJD_ZERO, days - _JD_OF_MJD_ZERO)
        if (odd := days.notna() & ~days.between(*_PLAUSIBLE_MJD)).any():
            raise InputError(
                f"'{column[odd].iloc[0]}' in column '{column.name}' is not an MJD, a JD or a date."
            )
        return days
    return _from_calendar(column.astype(TEXT_DTYPE).where(normalised(column).notna()))


def calendar_date(mjd: float) -> str:
    """The date of an MJD, as in 2018-03-11, or `relative time` for one that is too small to be a date."""
    if mjd < _EARLIEST_REAL_MJD:
        return "relative time"
    return str((_MJD_ZERO + pd.Timedelta(days=mjd)).strftime("%Y-%m-%d"))


def _from_calendar(text: pd.Series) -> pd.Series:
    if (is_short := text.notna() & ~text.str.contains(r"\d{4}", na=False)).any():
        raise InputError(f"'{text[is_short].iloc[0]}' in column '{text.name}' has no year of four digits.")
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if dates.count() < text.count():
        with warnings.catch_warnings(action="ignore"):
            readings = [
                pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (False, True)
            ]
        complete = [reading for reading in readings if reading.count() == text.count()]
        if not complete:
            unread = text[text.notna() & max([dates, *readings], key=pd.Series.count).isna()]
            raise InputError(
                f"'{unread.iloc[0]}' in column '{text.name}' is not an MJD or a date like 2018-03-11."
            )
        if not complete[0].equals(complete[-1]):
            raise InputError(
                f"column '{text.name}' could be day/month or month/day. Write dates like 2018-03-11."
            )
        dates = complete[0]
    return (dates - _MJD_ZERO) / pd.Timedelta(days=1)


def sky_positions(table: pd.DataFrame, names: tuple[str, str] | None = None) -> Positions:
    """Each row's position, from degrees, a stated unit, sexagesimal text with RA in hours, or CDS's parts.

    `names` are the RA and Dec columns, if their names are not the usual ones.
    """
    if names is None and position_columns(table) == _CDS_PARTS:
        table = _joined_parts(table)
    ra_column = _column(table, RA_NAMES if names is None else names[:1], "ra")
    dec_column = _column(table, DEC_NAMES if names is None else names[1:], "dec")
    ra = _degrees(table, ra_column, "hourangle")
    dec = _degrees(table, dec_column, "deg")
    for column, is_impossible in ((ra_column, np.abs(ra) > 360), (dec_column, np.abs(dec) > 90)):
        if is_impossible.any():
            raise InputError(
                f"'{column[is_impossible].iloc[0]}' in column '{column.name}' is not on the sky."
            )
    return Positions(ra, dec)


def position_columns(table: pd.DataFrame) -> tuple[str, ...]:
    """The names of the columns that hold a table's RA and Dec, or nothing if it lacks either."""
    try:
        return _column(table, RA_NAMES, "ra").name, _column(table, DEC_NAMES, "dec").name
    except InputError:
        return _CDS_PARTS if set(_CDS_PARTS) <= set(table) else ()


def computed_positions(table: pd.DataFrame) -> list[str]:
    """The columns such as `_RAJ2000` that VizieR adds, where the table also has the catalogue's `RAJ2000`."""
    return [name for name in ("_RAJ2000", "_DEJ2000") if name in table and name[1:] in table]


def _joined_parts(table: pd.DataFrame) -> pd.DataFrame:
    parts = numbers(table, [name for name in _CDS_PARTS if name != "DE-"])
    sign = np.where(table["DE-"].astype(TEXT_DTYPE).str.strip() == "-", -1, 1)
    ra = 15 * (parts["RAh"] + parts["RAm"] / 60 + parts["RAs"] / 3600)
    dec = sign * (parts["DEd"] + parts["DEm"] / 60 + parts["DEs"] / 3600)
    return pd.DataFrame({"ra": ra, "dec": dec})


def _column(table: pd.DataFrame, spellings: Sequence[str], ending: str) -> pd.Series:
    if len(spellings) > 1:
        table = table.drop(columns=computed_positions(table))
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


def _degrees(table: pd.DataFrame, column: pd.Series, sexagesimal_unit: str) -> FloatArray:
    try:
        if is_numbers(column):
            values = numbers(table, [column.name])[column.name].to_numpy()
            return np.asarray(values * factor(stated_unit(table, column.name), "deg", "it"))
        text = normalised(column)
        if (is_decimal := text.notna() & ~text.str.contains(r"[\s:hd°]", na=False)).any():
            raise ValueError(f"'{text[is_decimal].iloc[0]}' is not like the other rows")
        from astropy.coordinates import Angle

        degrees = np.full(len(text), np.nan)
        degrees[text.notna()] = Angle(text.dropna().tolist(), sexagesimal_unit).deg
    except (ValueError, TypeError) as error:
        raise InputError(f"column '{column.name}' does not hold angles: {error}") from None
    return degrees
