"""Reads a light curve from an OGIP FITS file or from columns of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.io.astro.rate_tables import (
    bin_times,
    exposed_rates,
    exposed_shares,
    is_per_second,
    is_well_exposed,
    rate_table,
    separate_bands,
    stated_widths,
)
from kevbench.io.tables.columns import counted, find_any_column, is_numbers, name_key, numbers
from kevbench.io.tables.files import is_fits, read_table
from kevbench.io.tables.placeholders import find_placeholders
from kevbench.io.tables.quantities import factor, stated_unit, to_mjd
from kevbench.signal.arrays import FloatArray
from kevbench.signal.events import good_seconds
from kevbench.signal.windows import Stretch, stretches

TIME_NAMES = ("time", "t", "met", "seconds")
DATE_NAMES = ("mjd", "jd", "date", "utc")
RATE_NAMES = ("rate", "count_rate", "counts/s", "cps", "flux", "total")
_BAND_NAMES = (("soft", "soft_rate", "rate_soft"), ("hard", "hard_rate", "rate_hard"))
NAMES = (*TIME_NAMES, *DATE_NAMES, *RATE_NAMES, "counts", *_BAND_NAMES[0], *_BAND_NAMES[1])
DAY_S = 86400.0
EARLIEST_MJD = 40_000
# From 1968 to 2050, as MJD and as JD.
_DATE_RANGES = ((EARLIEST_MJD, 70_000), (2_440_000, 2_470_000))


@dataclass(frozen=True)
class LightCurve:
    """Rates in bins of one width, in the file's order."""

    starts: FloatArray
    """Of each bin, in seconds."""
    rates: FloatArray
    """Counts a second, one row a band. NaN where a bin is not to be used."""
    bin_s: float
    mjd_of_zero: float | None = None
    good_times: FloatArray | None = None
    instrument: str = ""
    unit: str = ""
    """Of the rates, as the file states it."""
    notes: Sequence[str] = ()

    def stretches(self) -> list[Stretch]:
        """Return the usable bins in order of time, cut at each gap."""
        usable = np.flatnonzero(np.isfinite(self.rates).all(axis=0))
        order = usable[np.argsort(self.starts[usable], kind="stable")]
        starts = self.starts[order]
        if (is_close := np.diff(starts) < 0.5 * self.bin_s).any():
            raise InputError(
                f"two bins of {self.bin_s:g} s overlap at time {starts[is_close.argmax()]:.3f} s."
            )
        return stretches(starts, self.rates[:, order], self.bin_s)


@dataclass(frozen=True)
class TextLayout:
    """What a table may leave unsaid."""

    rate_column: int | str | None = None
    time_unit: Literal["s", "d"] | None = None
    file_bin_s: float | None = None


def read_light_curve(path: Path, layout: TextLayout | None = None) -> LightCurve:
    """Return the light curve in a FITS file or a table."""
    if not is_fits(path):
        return from_table(read_table(path, NAMES, may_lack_header=True), layout)
    with ogip.opened(path) as hdus:
        return from_fits(hdus, layout)


def looks_like_a_curve(table: pd.DataFrame) -> bool:
    """Return whether a table has a time and a rate, or up to three unnamed columns of numbers."""
    if isinstance(table.columns, pd.RangeIndex):
        return table.shape[1] <= 3 and all(is_numbers(column) for _, column in table.items())
    has = {name_key(name) for name in table}
    times = {*TIME_NAMES, *DATE_NAMES}
    return bool(has & times and has & ({name_key(name) for name in NAMES} - times))


def from_fits(hdus: Any, layout: TextLayout | None = None) -> LightCurve:
    """Return the light curve in an open FITS file. Of `layout`, only a `rate_column` that it has is used."""
    if not (found := rate_table(hdus)):
        raise InputError("it has no table of events, nor one with TIME and RATE or COUNTS.")
    table, name = found
    if not len(table.data):
        raise InputError("its light curve has no rows.")
    columns = ogip.column_names(table)
    notes = []
    if layout and str(layout.rate_column).upper() in columns:
        name = str(layout.rate_column).upper()
    elif name == "RATE1" and "RATE2" in columns:
        notes.append("Took RATE1 of its several curves. For another, use --set rate_column=RATE2")
    times = bin_times(table)
    widths = stated_widths(table)
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    has_no_widths_column = "TIMEDEL" not in columns
    if widths is not None and has_no_widths_column and len(steps) and steps.min() > 1.5 * widths[0]:
        # No two bins would touch, so the keyword is the resolution of the events that were binned.
        notes.append(f"Its TIMEDEL of {widths[0]:g} s is finer than its bins, so their spacing is used.")
        widths = None
    if widths is None:
        widths = np.full(len(times), _bin_width(times[np.isfinite(times)]))
    bin_s = float(np.nanquantile(widths, 0.5, method="higher"))
    # A bin that is somewhat short or long still gives a fair rate for its place.
    fits_the_grid = (widths >= 0.5 * bin_s) & (widths < 1.5 * bin_s)
    if not bin_s > 0 or np.mean(np.abs(widths / bin_s - 1) < 0.01) < 0.5:
        raise InputError("its bins differ in width. Bin it evenly.")
    starts = times - table.header.get("TIMEPIXR", 0.5) * widths
    widths = np.where(fits_the_grid, widths, np.nan)
    good_times = ogip.good_time_intervals(hdus, table)
    good_s = widths if good_times is None else good_seconds(good_times, starts, starts + widths)
    if not (good_s > 0).any():
        raise InputError("none of its bins lies in its good times. Check TIMEZERO in both tables.")
    values = ogip.values_of(table, name)
    bands = separate_bands(hdus, table, values)
    if len(bands) < len(values):
        notes.append(
            f"Its energy bands overlap, so only band {', '.join(str(b + 1) for b in bands)} is used."
        )
    elif len(bands) > 1:
        notes.append(f"Its {len(bands)} energy bands are taken as separate, and their sum as the total rate.")
    rates, exposure_notes = exposed_rates(table, name, bands, widths, good_s / widths)
    notes += exposure_notes
    rates = _without_placeholders(rates, values[bands], notes)
    is_timed = np.isfinite(starts)
    return LightCurve(
        starts[is_timed],
        rates[:, is_timed],
        bin_s,
        ogip.mjd_of_zero(table),
        good_times,
        ogip.instrument(hdus, table),
        table.columns[name].unit or "",
        notes,
    )


def from_table(table: pd.DataFrame, layout: TextLayout | None = None) -> LightCurve:
    """Return the light curve in a table's columns. Each time is taken as its bin's start."""
    layout = layout or TextLayout()
    if isinstance(table.columns, pd.RangeIndex):
        if table.shape[1] > 3 and layout.rate_column is None:
            raise InputError(
                f"it has {table.shape[1]} columns and no header. Say which is the rate: --set rate_column=2"
            )
        names = ["rate"] if table.shape[1] == 1 else ["time", "rate"]
        table = table.set_axis([*names, *map(str, range(3, table.shape[1] + 1))], axis=1)
    columns = _rate_columns(table, layout.rate_column)
    rates = numbers(table, columns).to_numpy().T
    if len(np.unique(rates[np.isfinite(rates)])) == 1:
        raise InputError("its rate is constant. If another column holds the rate, use --set rate_column=...")
    times, mjd_of_zero = _times(table, layout)
    is_timed = np.isfinite(times)
    bin_s = layout.file_bin_s or _bin_width(times[is_timed])
    shares, notes = _exposed_shares(table, bin_s)
    rates = _without_placeholders(rates, rates, notes)
    divisors = shares * bin_s if holds_counts(table, columns[0]) else 1.0
    rates = rates / np.where(is_well_exposed(shares), divisors, np.nan)
    unit = stated_unit(table, columns[0]) or ""
    return LightCurve(times[is_timed], rates[:, is_timed], bin_s, mjd_of_zero, unit=unit, notes=notes)


def _exposed_shares(table: pd.DataFrame, bin_s: float) -> tuple[FloatArray, list[str]]:
    """The share of each bin that was exposed, by the columns that a FITS curve would have, and notes."""
    if (column := find_any_column(table, ("fracexp", "exposure"))) is None:
        return np.ones(len(table)), []
    values = numbers(table, [column.name])[column.name].to_numpy()
    if name_key(column.name) == "fracexp":
        return values, []
    return exposed_shares(values, stated_unit(table, column.name), bin_s)


def _without_placeholders(rates: FloatArray, written: FloatArray, notes: list[str]) -> FloatArray:
    """The rates, with NaN where the file has -99 or the like. A positive value may be a flare, and stays."""
    found = sorted({value for band in written for value in find_placeholders(band) if value < 0})
    for value in found:
        count = (written == value).any(axis=0).sum()
        notes.append(f"Took {value:.7g} as missing, in {counted(count, 'bin')}.")
    return np.where(np.isin(written, found), np.nan, rates)


def _rate_columns(table: pd.DataFrame, chosen: int | str | None) -> list[str]:
    if str(chosen).isdigit() and chosen is not None:
        if not 1 <= int(chosen) <= table.shape[1]:
            raise InputError(f"rate_column is {chosen}, but the columns are numbered 1 to {table.shape[1]}.")
        return [table.columns[int(chosen) - 1]]
    bands = [column.name for names in _BAND_NAMES if (column := find_any_column(table, names)) is not None]
    if chosen is None and len(bands) == len(_BAND_NAMES):
        return bands
    names = (*RATE_NAMES, "counts") if chosen is None else (str(chosen),)
    if (column := find_any_column(table, names)) is None:
        raise InputError(f"no column '{names[0]}'. Say which holds the rate: --set rate_column=NAME")
    return [column.name]


def holds_counts(table: pd.DataFrame, name: str) -> bool:
    """Return whether a column is of counts in each bin, and not in each second."""
    words = f"{name} {stated_unit(table, name) or ''}".lower()
    return bool(re.search(r"count|\bcts?\b", words)) and not is_per_second(words)


def _times(table: pd.DataFrame, layout: TextLayout) -> tuple[FloatArray, float | None]:
    """In seconds, and the MJD of their zero if it is known."""
    if (column := find_any_column(table, TIME_NAMES)) is not None:
        times = numbers(table, [column.name])[column.name].to_numpy()
        seconds = seconds_per_unit(times, stated_unit(table, column.name), layout.time_unit, column.name)
        if seconds == DAY_S and np.nanmedian(times) > EARLIEST_MJD:
            return to_mjd(column).to_numpy() * DAY_S, 0.0
        return times * seconds, None
    if (column := find_any_column(table, DATE_NAMES)) is not None:
        return to_mjd(column).to_numpy() * DAY_S, 0.0
    if layout.file_bin_s is None:
        raise InputError("it has no times. Give the width of its bins: --set file_bin_s=0.1")
    return layout.file_bin_s * np.arange(len(table), dtype=float), None


def seconds_per_unit(times: FloatArray, stated: str | None, given: str | None, name: str) -> float:
    """Return the seconds in the `stated` unit of a column of times, or else in the `given` one.

    The file's own word comes first, since a model applies its `time_unit` to every file.
    """
    if stated:
        try:
            return factor(stated, "s", f"column '{name}'")
        except InputError as error:
            if given is None:
                raise InputError(f"{error} Use --set time_unit=d or time_unit=s") from None
    known = times[np.isfinite(times)]
    if (
        given is None
        and len(known)
        and any(low < known.min() and known.max() < high for low, high in _DATE_RANGES)
    ):
        raise InputError("its times could be MJD or seconds. Say which: --set time_unit=d or time_unit=s")
    return DAY_S if given == "d" else 1.0


def _bin_width(times: FloatArray) -> float:
    steps = np.diff(np.unique(times))
    if not len(steps):
        raise InputError("it has fewer than two different times.")
    usual = steps[np.abs(steps / np.quantile(steps, 0.25, method="lower") - 1) < 0.25]
    if 2 * len(usual) < len(steps):
        raise InputError(
            "its times are not evenly spaced. Bin it evenly, or write the times with more digits."
        )
    # The mean is more exact than any one step between rounded times.
    return float(usual.mean())
