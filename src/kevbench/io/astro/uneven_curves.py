"""Reads a light curve with any sampling: its times, values, errors and upper limits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.errors import InputError, TooShortError
from kevbench.io.astro import light_curves, ogip
from kevbench.io.astro.curve_columns import (
    chosen_column,
    error_columns,
    limit_columns,
    read_errors,
    read_values,
)
from kevbench.io.astro.events import event_table
from kevbench.io.astro.rate_tables import bin_times, rate_table, separate_bands, stated_widths
from kevbench.io.tables.columns import find_any_column, name_key, numbers
from kevbench.io.tables.files import is_fits, read_table, split_selection
from kevbench.io.tables.quantities import factor, stated_unit, to_mjd
from kevbench.signal.arrays import FloatArray
from kevbench.signal.curves import Curve
from kevbench.signal.events import good_seconds

_VALUE_NAMES = (
    *light_curves.RATE_NAMES,
    *("net_rate", "photon_flux", "energy_flux", "flux_density", "luminosity", "value", "counts"),
)
_EXPECTED = (*light_curves.NAMES, *_VALUE_NAMES)
_BIN_EDGES = (("start", "stop"), ("start", "end"), ("min", "max"))
_BAND_NAMES = ("band", "filter", "passband")
_QDP_ERRORS = re.compile(rb"^\s*READ\s+([ST])ERR((?: +\d+)+)", re.IGNORECASE | re.MULTILINE)
_QDP_HEAD_BYTES = 2**14


class NotACurveError(InputError):
    """The file holds events, or has no times, so that only windows can be made of it."""


@dataclass(frozen=True)
class CurveLayout:
    """What a table may leave unsaid. A column is given by its name, or by its number from 1."""

    time_column: str = ""
    time_unit: str = ""
    rate_column: str = ""
    error_column: str = ""
    """One column, two with a comma between them, or `none`."""
    limit_column: str = ""


@dataclass(frozen=True)
class CurveFile:
    """A file's points, and what it says about them."""

    curve: Curve
    seconds_per_unit: float | None
    """Of the file's times, or None if nothing says, and they were taken as seconds."""
    has_dates: bool
    unit: str = ""
    """Of the values, as the file states it."""
    notes: Sequence[str] = ()
    instrument: str = ""
    trigger_s: float | None = None


def read_uneven_curve(path: Path, layout: CurveLayout | None = None) -> CurveFile:
    """Return the light curve in a FITS file or any other table, with its times in seconds."""
    layout = layout or CurveLayout()
    file, selection = split_selection(path)
    if not is_fits(path):
        table = read_table(path, _EXPECTED, may_lack_header=True)
        return _from_table(_with_names(table, file, layout), layout)
    with ogip.opened(file) as hdus:
        if selection is None and event_table(hdus) is not None:
            raise NotACurveError("it holds events. Make a light curve of them with `kevbench bin`.")
        return _from_fits(hdus, path, layout)


def _from_fits(hdus: Any, path: Path, layout: CurveLayout) -> CurveFile:
    """The table is read like any other, with what its header says about times and exposure."""
    selection = split_selection(path)[1]
    if selection is None and (found := rate_table(hdus)):
        path = Path(f"{path}[{hdus.index(found[0])}]")
        selection = str(hdus.index(found[0]))
    table = read_table(path, _EXPECTED)
    timed = ogip.tables_with(hdus, "TIME")
    if selection is not None:
        timed = [hdu for hdu in timed if hdu is hdus[int(selection) if selection.isdigit() else selection]]
    timed = [hdu for hdu in timed if hdu.columns.names == list(table)]
    if not timed:
        return _from_table(table, layout)
    hdu = timed[0]
    table = _with_bands_summed(table, hdus, hdu)
    unit = hdu.columns["TIME"].unit or hdu.header.get("TIMEUNIT")
    has_clock = bool(unit) or bool(rate_table([hdu]))
    if has_clock:
        table = _with_header_times(table, hdus, hdu)
    read = _from_table(table, layout)
    trigger = ogip.keyword(hdus, hdu, "TRIGTIME")
    return replace(
        read,
        seconds_per_unit=ogip.header_seconds(hdu, 1.0, "TIME") if has_clock else read.seconds_per_unit,
        instrument=ogip.instrument(hdus, hdu),
        trigger_s=float(trigger) if isinstance(trigger, int | float) else None,
    )


def _with_bands_summed(table: pd.DataFrame, hdus: Any, hdu: Any) -> pd.DataFrame:
    """Vectors of one value a band become their sum, and their errors are added in quadrature."""
    vectors = {name: ogip.values_of(hdu, name) for name in table if np.ndim(table[name].iloc[0])}
    rates = [name for name in vectors if name.upper() in ogip.RATE_COLUMNS]
    bands = separate_bands(hdus, hdu, vectors[rates[0]]) if rates else [0]
    table = table.copy()
    for name, values in vectors.items():
        if not rates or values.shape != vectors[rates[0]].shape:
            del table[name]
        elif "ERR" in name.upper():
            table[name] = np.linalg.norm(values[bands], axis=0)
        else:
            table[name] = values[bands].sum(axis=0) if name in rates else values[bands].mean(axis=0)
    return table


def _with_header_times(table: pd.DataFrame, hdus: Any, hdu: Any) -> pd.DataFrame:
    """With the middles of the bins in seconds, none for a bin that was not exposed, and any exposure."""
    times = bin_times(hdu)
    shares = find_any_column(table, ["FRACEXP"])
    shares = np.ones(len(table)) if shares is None else shares.to_numpy(float)
    table = table.copy()
    if (widths := stated_widths(hdu)) is not None:
        times = times + (0.5 - hdu.header.get("TIMEPIXR", 0.5)) * widths
        if (good_times := ogip.good_time_intervals(hdus, hdu)) is not None:
            good_shares = good_seconds(good_times, times - widths / 2, times + widths / 2) / widths
            shares = np.minimum(shares, good_shares)
        if find_any_column(table, ["EXPOSURE"]) is None:
            table["EXPOSURE"] = widths * shares
    name = hdu.columns["TIME"].name
    table[name] = np.where(shares > 0, times, np.nan)
    table.attrs["units"] = table.attrs["units"] | {name: "s"}
    return table


def _with_names(table: pd.DataFrame, file: Path, layout: CurveLayout) -> pd.DataFrame:
    """A table with no header is a time, a value and an error, unless QDP's commands say otherwise."""
    if not isinstance(table.columns, pd.RangeIndex):
        return table
    count = table.shape[1]
    if count == 1:
        raise NotACurveError("it has one column, and so no times. Add a column of times.")
    names = ["time", *(f"column{number}" for number in range(2, count + 1))]
    if layout.rate_column:
        return table.set_axis(names, axis=1)
    if len(qdp_names := _qdp_names(file)) == count > 2:
        table = table.set_axis(qdp_names, axis=1)
        # The Swift data centre writes an upper limit as a value with no error on either side.
        if "rate_pos" in table:
            table["is_limit"] = numbers(table, ["rate_pos", "rate_neg"]).eq(0).all(axis=1)
        return table
    if count > 3:
        raise InputError(
            f"it has {count} columns and no header. Say which holds the values, and which their errors: "
            "--set rate_column=2 --set error_column=3"
        )
    return table.set_axis(["time", "rate", "error"][:count], axis=1)


def _qdp_names(file: Path) -> list[str]:
    with file.open("rb") as content:
        commands = _QDP_ERRORS.findall(content.read(_QDP_HEAD_BYTES))
    kinds = {int(number): kind.upper() for kind, vectors in commands for number in vectors.split()}
    endings = {b"S": ["_err"], b"T": ["_pos", "_neg"]}
    return [
        name + ending
        for number, name in enumerate(("time", "rate"), 1)
        for ending in ["", *endings.get(kinds.get(number, b""), [])]
    ]


def _from_table(table: pd.DataFrame, layout: CurveLayout) -> CurveFile:
    time_columns = _time_columns(table, layout.time_column)
    name = _value_column(table, layout.rate_column)
    if (bands := find_any_column(table, _BAND_NAMES)) is not None and bands.nunique() > 1:
        raise InputError(f"column '{bands.name}' shows that it mixes several bands. Keep one in each file.")
    # `count_rate` may have `rate_err`, unless `rate` is another column.
    stems = [
        name_key(name),
        *(name_key(each) for each in _VALUE_NAMES if find_any_column(table, [each]) is None),
    ]
    with_errors = error_columns(table, stems, layout.error_column)
    with_limits = limit_columns(table, stems, [*time_columns, name, *with_errors], layout.limit_column)
    values, is_limit = read_values(table, name, with_limits)
    errors = read_errors(table, with_errors, name, np.where(is_limit, np.nan, values))
    # A limit that is not positive stands for a fit that failed.
    values = np.where(is_limit & (values <= 0), np.nan, values)
    exposures = _exposures(table, name)
    edges = [_seconds(table, column, layout.time_unit) for column in time_columns]
    times = np.mean([seconds for seconds, _, _ in edges], axis=0)
    is_usable = np.isfinite(times + values / exposures)
    if not is_usable.any():
        raise TooShortError("it has no point with both a time and a value.")
    notes = [
        f"Took the values from '{name}', and "
        + (
            f"their errors from {' and '.join(map(repr, with_errors))}."
            if with_errors
            else "found no errors."
        )
    ]
    if with_limits:
        notes.append(f"Took upper limits from {' and '.join(map(repr, with_limits))}.")
    if not is_usable.all():
        notes.append("Left out the rows that have no time or no value.")
    _, seconds_per_unit, has_dates = edges[0]
    curve = Curve.of(times, values / exposures, errors / exposures, is_limit)
    return CurveFile(curve, seconds_per_unit, has_dates, stated_unit(table, name) or "", notes)


def _time_columns(table: pd.DataFrame, choice: str) -> list[str]:
    """The column of times, or the two of the bins' edges."""
    if choice:
        return [chosen_column(table, choice)]
    names = (*light_curves.TIME_NAMES, *light_curves.DATE_NAMES)
    if (column := find_any_column(table, names)) is not None:
        return [column.name]
    for name in names:
        for ends in _BIN_EDGES:
            found = [find_any_column(table, [name + end, end + name]) for end in ends]
            if len(edges := [edge.name for edge in found if edge is not None]) == 2:
                return edges
    raise NotACurveError(
        "it has no column 'time' or 'mjd'. Say which holds the times: --set time_column=NAME"
    )


def _value_column(table: pd.DataFrame, choice: str) -> str:
    if choice:
        return chosen_column(table, choice)
    if (column := find_any_column(table, (*_VALUE_NAMES, "rate1"))) is None:
        raise InputError("no column 'rate' or 'flux'. Say which holds the values: --set rate_column=NAME")
    return str(column.name)


def _exposures(table: pd.DataFrame, name: str) -> FloatArray:
    """What to divide the values by: the exposure if they are counts in a bin and it is given, or else 1."""
    column = find_any_column(table, ["exposure", "timedel"])
    if column is None or not light_curves.holds_counts(table, name):
        return np.ones(len(table))
    exposures = numbers(table, [column.name])[column.name].to_numpy()
    return np.where(exposures > 0, exposures, np.nan)


def _seconds(table: pd.DataFrame, name: str, given_unit: str) -> tuple[FloatArray, float | None, bool]:
    """A column in seconds, the seconds in its own unit if that is known, and whether it holds dates."""
    day_s = light_curves.DAY_S
    if re.search("jd|date|utc", name_key(name)) or _holds_calendar_dates(table[name]):
        return to_mjd(table[name]).to_numpy() * day_s, day_s, True
    times = numbers(table, [name])[name].to_numpy()
    stated = stated_unit(table, name)
    if given_unit and not stated:
        scale = factor(given_unit, "s", "time_unit")
    else:
        scale = light_curves.seconds_per_unit(times, stated, given_unit or None, name)
    if scale == day_s and (times > light_curves.EARLIEST_MJD).any():
        return to_mjd(table[name]).to_numpy() * day_s, day_s, True
    is_known = stated or given_unit or name_key(name) in ("met", "seconds")
    return times * scale, scale if is_known else None, False


def _holds_calendar_dates(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    return bool(column.dropna().head().astype(TEXT_DTYPE).str.contains(r"\d[-/]\w+[-/]\d").any())
