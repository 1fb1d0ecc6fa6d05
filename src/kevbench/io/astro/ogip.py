"""FITS files, their times and their good-time intervals, by the OGIP conventions."""

import re
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kevbench.errors import InputError
from kevbench.io.tables.files import split_selection
from kevbench.io.tables.quantities import factor
from kevbench.signal.arrays import FloatArray
from kevbench.signal.events import intersection, merged

RATE_COLUMNS = ("RATE", "COUNT_RATE", "RATE1", "COUNTS")
CCD_COLUMNS = ("CCDNR", "CCD_ID", "TM_NR")
_UNREADABLE = (OSError, EOFError, ValueError, TypeError, zlib.error)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield the file's HDUs. One that is cut short anywhere is refused, since its good times come last."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    file, selection = split_selection(path)
    if selection is not None:
        raise InputError(f"A light curve or event file is read whole. Give it as {file}.")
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
    """Return the first of these keywords that the table has, or else the primary header, or else None."""
    headers = (table.header, hdus[0].header)
    return next((header[name] for header in headers for name in names if name in header), None)


def instrument(hdus: Any, table: Any) -> str:
    """Return the telescope and instrument, like `XMM EPN`, or nothing if the file names neither."""
    names = (keyword(hdus, table, name) for name in ("TELESCOP", "INSTRUME"))
    return " ".join(str(name).strip().upper() for name in names if name)


def mjd_of_zero(table: Any) -> float | None:
    """Return the MJD at which the table's times are 0, if it says."""
    return split_keyword(table.header, "MJDREF", "MJDREF")


def column_names(table: Any) -> set[str]:
    """Return the names of the table's columns in upper case."""
    return {name.upper() for name in table.columns.names}


def split_keyword(header: Any, whole: str, stem: str) -> float | None:
    """Return a value given as the keyword `whole`, or as `stem` with I (integer) and F (fraction)."""
    if f"{stem}I" in header:
        return float(header[f"{stem}I"]) + float(header.get(f"{stem}F", 0))
    return float(header[whole]) if whole in header else None


def seconds_per(unit: str | None) -> float:
    """Return the seconds in a unit of time. No unit means seconds."""
    return factor(unit and unit.lower(), "s", "its time")


def header_seconds(table: Any, value: float, column: str) -> float:
    """Return a keyword's value in seconds. It is in TIMEUNIT, or else in the unit of `column`."""
    unit = table.columns[column].unit if column in column_names(table) else None
    return value * seconds_per(table.header.get("TIMEUNIT") or unit)


def resolution_s(table: Any) -> float:
    """Return the table's TIMEDEL in seconds, or 0 if it has none."""
    return header_seconds(table, float(table.header.get("TIMEDEL") or 0), "TIME")


def values_of(table: Any, name: str, kind: type = float) -> NDArray[Any]:
    """Return a column with one row a band, and NaN for its null value."""
    stored, column = table.data[name], table.columns[name]
    values: NDArray[Any] = np.array(stored, kind)
    if isinstance(column.null, int):
        values[stored == column.null * (column.bscale or 1) + (column.bzero or 0)] = np.nan
    return values.reshape(len(values), -1).T


def mission_seconds(table: Any, name: str) -> FloatArray:
    """Return a column of times in seconds, with the TIMEZERO of its own table added."""
    times = np.array(table.data[name], float)
    unit = table.columns[name].unit
    # AstroSat's pipeline marks the ends of its good times as count/s.
    if (scale := seconds_per(table.header.get("TIMEUNIT") if not unit or "/" in unit else unit)) != 1:
        times *= scale
    if zero := split_keyword(table.header, "TIMEZERO", "TIMEZER"):
        times += header_seconds(table, zero, name)
    return times


def tables_with(hdus: Any, *columns: str) -> list[Any]:
    """Return the tables that have all these columns."""
    tables = (hdu for hdu in hdus if hasattr(hdu, "columns"))
    return [table for table in tables if set(columns) <= column_names(table)]


def good_time_intervals(hdus: Any, table: Any, ccds: Collection[int] = ()) -> FloatArray | None:
    """Return the good times of `table`, or None if the file has none.

    Where each CCD has its own, they are the times at which all of `ccds` were counting, or all CCDs if
    none is given.
    """
    candidates = [
        each
        for each in tables_with(hdus, "START", "STOP")
        if "GTI" in f"{each.name}{each.header.get('HDUCLAS1')}".upper()
    ]
    if not candidates:
        return None
    by_ccd = _subspace_good_times(table.header, candidates)
    general: dict[str, Any] = {}
    if not by_ccd:
        for each in candidates:
            if (ccd := _ccd_of(each)) is not None:
                by_ccd.setdefault(ccd, each)
            elif each.name.upper() in ("GTI", "STDGTI"):
                general.setdefault(each.name.upper(), each)
    of_ccds = [by_ccd[ccd] for ccd in ccds if ccd in by_ccd] or list(by_ccd.values())
    return intersection([_intervals(each) for each in [*general.values(), *of_ccds] or candidates])


def _intervals(good_times: Any) -> FloatArray:
    return merged(np.column_stack([mission_seconds(good_times, name) for name in ("START", "STOP")]))


def _ccd_of(good_times: Any) -> int | None:
    """XMM and eROSITA end the table's name with the number, and Chandra has a keyword."""
    if found := re.fullmatch(r"(?:STD)?GTI(\d\d?)", good_times.name.upper()):
        return int(found[1])
    number = good_times.header.get("CCD_ID")
    return number if isinstance(number, int) else None


def _subspace_good_times(header: Any, candidates: list[Any]) -> dict[int, Any]:
    """Each CCD's table, by the data subspace keywords in which a filtered file records its selection."""
    axes = {str(value).upper(): key.removeprefix("DSTYP") for key, value in header["DSTYP*"].items()}
    ccd_axis = next((axes[name] for name in CCD_COLUMNS if name in axes), None)
    if ccd_axis is None or "TIME" not in axes:
        return {}
    by_name = {str(each.header.get("HDUNAME", each.name)).upper(): each for each in candidates}
    tables = {}
    for key, reference in header[f"*DSREF{axes['TIME']}"].items():
        component = key.partition("DSREF")[0]
        ccd = re.fullmatch(r"(\d+)(:\1)?", str(header.get(f"{component}DSVAL{ccd_axis}")))
        name = str(reference).removeprefix(":").upper()
        if ccd and name in by_name:
            tables[int(ccd[1])] = by_name[name]
    return tables
