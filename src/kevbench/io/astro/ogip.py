"""FITS files, their times and their good-time intervals, by the OGIP conventions."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kevbench.errors import InputError
from kevbench.io.tables.quantities import factor
from kevbench.signal.arrays import FloatArray
from kevbench.signal.events import merged

RATE_COLUMNS = ("RATE", "COUNT_RATE", "COUNTS")
_UNREADABLE = (OSError, EOFError, ValueError, TypeError, zlib.error)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's tables. One that is cut short anywhere is refused, since its good times come last."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    fault = "it may be cut short"
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            with fits.open(path, lazy_load_hdus=False, decompress_in_memory=True) as hdus:
                fault = "a header or a column is malformed"
                yield hdus
    except InputError:
        raise
    except (*_UNREADABLE, AstropyWarning) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot read {path} as FITS; {fault}: {cause}") from None


def keyword(hdus: Any, table: Any, *names: str) -> Any:
    """The first of these that the table has, or else the primary header."""
    headers = (table.header, hdus[0].header)
    return next((header[name] for header in headers for name in names if name in header), None)


def column_names(table: Any) -> set[str]:
    return {name.upper() for name in table.columns.names}


def split_keyword(header: Any, whole: str, stem: str) -> float | None:
    """A value given as one keyword, or as an integer and a fraction that end in I and F."""
    if f"{stem}I" in header:
        return float(header[f"{stem}I"]) + float(header.get(f"{stem}F", 0))
    return float(header[whole]) if whole in header else None


def seconds_per(unit: str | None) -> float:
    return factor(unit and unit.lower(), "s", "its time")


def header_seconds(table: Any, value: float, column: str) -> float:
    """A keyword's value, which is in TIMEUNIT or else in the unit of the time column."""
    return value * seconds_per(table.header.get("TIMEUNIT") or table.columns[column].unit)


def resolution_s(table: Any) -> float:
    return header_seconds(table, float(table.header.get("TIMEDEL") or 0), "TIME")


def values_of(table: Any, name: str, kind: type = float) -> NDArray[Any]:
    """One row a band, with NaN for the column's null value."""
    stored, column = table.data[name], table.columns[name]
    values: NDArray[Any] = np.array(stored, kind)
    if isinstance(column.null, int):
        values[stored == column.null * (column.bscale or 1) + (column.bzero or 0)] = np.nan
    return values.reshape(len(values), -1).T


def mission_seconds(table: Any, name: str) -> FloatArray:
    """A column of times, with the TIMEZERO of its own table added."""
    times = np.array(table.data[name], float)
    unit = table.columns[name].unit
    # AstroSat's pipeline marks the ends of its good times as count/s.
    if (scale := seconds_per(table.header.get("TIMEUNIT") if not unit or "/" in unit else unit)) != 1:
        times *= scale
    if zero := split_keyword(table.header, "TIMEZERO", "TIMEZER"):
        times += header_seconds(table, zero, name)
    return times


def tables_with(hdus: Any, *columns: str) -> list[Any]:
    tables = (hdu for hdu in hdus if hasattr(hdu, "columns"))
    return [table for table in tables if set(columns) <= column_names(table)]


def good_time_intervals(hdus: Any) -> FloatArray | None:
    """From the main table of them, or else the first, or None if the file has none."""
    tables = [
        t
        for t in tables_with(hdus, "START", "STOP")
        if "GTI" in f"{t.name}{t.header.get('HDUCLAS1')}".upper()
    ]
    if not tables:
        return None
    # The others are for single detectors.
    table = next((table for table in tables if table.name.upper() in ("GTI", "STDGTI")), tables[0])
    return merged(np.column_stack([mission_seconds(table, name) for name in ("START", "STOP")]))
