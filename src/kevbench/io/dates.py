"""Dates as people write them, to and from MJD."""

import warnings

import pandas as pd

from kevbench.errors import InputError
from kevbench.io.columns import is_numbers, normalised, numbers

_MJD_ZERO = pd.Timestamp("1858-11-17", tz="UTC")
_JD_OF_MJD_ZERO = 2_400_000.5
_EARLIEST_REAL_MJD = 10_000
_PLAUSIBLE_MJD = (0, 100_000)


def to_mjd(column: pd.Series) -> pd.Series:
    """From MJD, JD or calendar dates, which are UTC unless they say otherwise."""
    if is_numbers(column):
        days = numbers(column.to_frame(), [column.name])[column.name]
        if days.between(19_000_101, 21_001_231).any():
            return _from_calendar(days.map("{:.0f}".format, na_action="ignore").astype("str"))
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
    return _from_calendar(column.astype("str").where(normalised(column).notna()))


def calendar_date(mjd: float) -> str:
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
