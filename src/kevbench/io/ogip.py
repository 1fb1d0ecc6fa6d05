"""Times and good-time intervals in FITS files, by the OGIP conventions."""

from typing import Any

import numpy as np

from kevbench.io.units import factor
from kevbench.signal.arrays import Floats
from kevbench.signal.good_time import merged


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


def values_of(table: Any, name: str) -> Floats:
    """One row a band, with NaN for the column's null value."""
    stored, column = table.data[name], table.columns[name]
    values = np.array(stored, float)
    if isinstance(column.null, int):
        values[stored == column.null * (column.bscale or 1) + (column.bzero or 0)] = np.nan
    return values.reshape(len(values), -1).T


def column_seconds(table: Any, name: str) -> Floats:
    unit = table.columns[name].unit or table.header.get("TIMEUNIT")
    return np.asarray(np.asarray(table.data[name], float) * seconds_per(unit))


def mission_seconds(table: Any, name: str) -> Floats:
    """A column of times, with the TIMEZERO of its own table added."""
    zero = split_keyword(table.header, "TIMEZERO", "TIMEZER") or 0.0
    return np.asarray(column_seconds(table, name) + header_seconds(table, zero, name))


def tables_with(hdus: Any, *columns: str) -> list[Any]:
    tables = (hdu for hdu in hdus if hasattr(hdu, "columns"))
    return [table for table in tables if set(columns) <= {name.upper() for name in table.columns.names}]


def good_time_intervals(hdus: Any) -> Floats | None:
    """From the first table of them, or None if the file has none."""
    tables = [
        t
        for t in tables_with(hdus, "START", "STOP")
        if "GTI" in f"{t.name}{t.header.get('HDUCLAS1')}".upper()
    ]
    if not tables:
        return None
    return merged(np.column_stack([mission_seconds(tables[0], name) for name in ("START", "STOP")]))
