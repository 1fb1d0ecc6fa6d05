"""Times and good-time intervals in FITS files, by the OGIP conventions."""

from typing import Any

import numpy as np

from kevbench.errors import InputError
from kevbench.signal.good_time import Floats, merged

_SECONDS = {
    "s": 1.0,
    "sec": 1.0,
    "second": 1.0,
    "seconds": 1.0,
    "d": 86400.0,
    "day": 86400.0,
    "days": 86400.0,
}


def split_keyword(header: Any, whole: str, stem: str) -> float | None:
    """A value given as one keyword, or as an integer and a fraction that end in I and F."""
    if f"{stem}I" in header:
        return float(header[f"{stem}I"]) + float(header.get(f"{stem}F", 0))
    return float(header[whole]) if whole in header else None


def seconds_per(unit: str | None) -> float:
    name = (unit or "s").strip().lower()
    if name not in _SECONDS:
        raise InputError(f"the time unit '{unit}' is neither s nor d.")
    return _SECONDS[name]


def column_seconds(table: Any, name: str) -> Floats:
    unit = table.columns[name].unit or table.header.get("TIMEUNIT")
    return np.asarray(np.asarray(table.data[name], float) * seconds_per(unit))


def mission_seconds(table: Any, name: str) -> Floats:
    """A column of times, with the TIMEZERO of its own table added."""
    zero = split_keyword(table.header, "TIMEZERO", "TIMEZER") or 0.0
    return np.asarray(column_seconds(table, name) + zero * seconds_per(table.header.get("TIMEUNIT")))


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
