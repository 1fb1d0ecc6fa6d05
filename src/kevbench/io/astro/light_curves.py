"""Reads a light curve from an OGIP FITS file or from columns of a table."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.io.tables.columns import find_any_column, is_numbers, name_key, numbers
from kevbench.io.tables.files import is_fits, read_table
from kevbench.io.tables.quantities import factor, stated_unit, to_mjd
from kevbench.signal.arrays import FloatArray
from kevbench.signal.events import good_seconds
from kevbench.signal.windows import Stretch, stretches

_TIME_NAMES = ("time", "t", "met", "seconds")
_DATE_NAMES = ("mjd", "jd", "date", "utc")
_RATE_NAMES = ("rate", "count_rate", "counts/s", "cps", "flux", "total")
_BAND_NAMES = (("soft", "soft_rate", "rate_soft"), ("hard", "hard_rate", "rate_hard"))
NAMES = (*_TIME_NAMES, *_DATE_NAMES, *_RATE_NAMES, "counts", *_BAND_NAMES[0], *_BAND_NAMES[1])
_DAY_S = 86400.0
_EARLIEST_MJD = 40_000


@dataclass(frozen=True)
class LightCurve:
    starts: FloatArray
    """Of each bin, in seconds."""
    rates: FloatArray
    """Counts a second, one row a band. NaN where a bin is not to be used."""
    bin_s: float
    mjd_of_zero: float | None = None
    good_times: FloatArray | None = None

    def stretches(self) -> list[Stretch]:
        order = np.argsort(self.starts, kind="stable")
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
    if not is_fits(path):
        return from_table(read_table(path, NAMES, may_lack_header=True), layout)
    with ogip.opened(path) as hdus:
        return from_fits(hdus)


def looks_like_a_curve(table: pd.DataFrame) -> bool:
    if isinstance(table.columns, pd.RangeIndex):
        return table.shape[1] <= 3 and all(is_numbers(column) for _, column in table.items())
    has = {name_key(name) for name in table}
    times = {*_TIME_NAMES, *_DATE_NAMES}
    return bool(has & times and has & ({name_key(name) for name in NAMES} - times))


def rate_table(hdus: Any) -> tuple[Any, str] | None:
    """The table of a light curve, and the name of its rate."""
    return next(
        ((table, name) for name in ogip.RATE_COLUMNS for table in ogip.tables_with(hdus, "TIME", name)), None
    )


def from_fits(hdus: Any) -> LightCurve:
    if not (found := rate_table(hdus)):
        raise InputError("it has no table of events, nor one with TIME and RATE or COUNTS.")
    table, name = found
    header, columns = table.header, ogip.column_names(table)
    times = ogip.mission_seconds(table, "TIME")
    if "TIMEDEL" in header:
        bin_s = ogip.header_seconds(table, float(header["TIMEDEL"]), "TIME")
    else:
        bin_s = _bin_width(times)
    starts = times - header.get("TIMEPIXR", 0.5) * bin_s
    rates = ogip.values_of(table, name)
    good_times = ogip.good_time_intervals(hdus)
    exposed = (
        np.ones(len(times))
        if good_times is None
        else good_seconds(good_times, starts, starts + bin_s) / bin_s
    )
    if columns & {"FRACEXP", "EXPOSURE"}:
        # With such a column a rate is corrected for the lost time, so half a bin still gives a fair value.
        share = (
            ogip.values_of(table, "FRACEXP")
            if "FRACEXP" in columns
            else ogip.values_of(table, "EXPOSURE") / bin_s
        )
        is_good, seconds = (share >= 0.5) & (exposed >= 0.5), bin_s * share.clip(0.5)
    else:
        is_good, seconds = exposed > 0.99, np.full(len(times), bin_s)
    rates = np.where(is_good, rates / seconds if name == "COUNTS" else rates, np.nan)
    is_timed = np.isfinite(starts)
    return LightCurve(
        starts[is_timed],
        rates[:, is_timed],
        bin_s,
        ogip.split_keyword(header, "MJDREF", "MJDREF"),
        good_times,
    )


def from_table(table: pd.DataFrame, layout: TextLayout | None = None) -> LightCurve:
    layout = layout or TextLayout()
    if isinstance(table.columns, pd.RangeIndex):
        if table.shape[1] > 3 and layout.rate_column is None:
            raise InputError(
                f"it has {table.shape[1]} columns and no header. Say which is the rate: --set rate_column=2"
            )
        names = ["rate"] if table.shape[1] == 1 else ["time", "rate"]
        table = table.set_axis([*names, *map(str, range(3, table.shape[1] + 1))], axis=1)
    columns = _rate_columns(table, layout.rate_column)
    rates, are_counts = numbers(table, columns).to_numpy().T, _holds_counts(table, columns[0])
    if len(np.unique(rates[np.isfinite(rates)])) == 1:
        raise InputError("its rate is constant. If another column holds the rate, use --set rate_column=...")
    times, mjd_of_zero = _times(table, layout)
    is_timed = np.isfinite(times)
    bin_s = layout.file_bin_s or _bin_width(times[is_timed])
    return LightCurve(times[is_timed], rates[:, is_timed] / (bin_s if are_counts else 1), bin_s, mjd_of_zero)


def _rate_columns(table: pd.DataFrame, chosen: int | str | None) -> list[str]:
    if str(chosen).isdigit() and chosen is not None:
        if not 1 <= int(chosen) <= table.shape[1]:
            raise InputError(f"rate_column is {chosen}, but the columns are numbered 1 to {table.shape[1]}.")
        return [table.columns[int(chosen) - 1]]
    bands = [column.name for names in _BAND_NAMES if (column := find_any_column(table, names)) is not None]
    if chosen is None and len(bands) == len(_BAND_NAMES):
        return bands
    names = (*_RATE_NAMES, "counts") if chosen is None else (str(chosen),)
    if (column := find_any_column(table, names)) is None:
        raise InputError(f"no column '{names[0]}'. Say which holds the rate: --set rate_column=NAME")
    return [column.name]


def _holds_counts(table: pd.DataFrame, name: str) -> bool:
    """Whether a column is of counts in each bin, and not in each second."""
    words = f"{name} {stated_unit(table, name) or ''}".lower()
    return bool(re.search(r"count|\bcts?\b", words)) and not re.search(
        r"rate|(/|per)[ _]?s|s(ec)?[\^*{(]*-1", words
    )


def _times(table: pd.DataFrame, layout: TextLayout) -> tuple[FloatArray, float | None]:
    """In seconds, and the MJD of their zero if it is known."""
    if (column := find_any_column(table, _TIME_NAMES)) is not None:
        times = numbers(table, [column.name])[column.name].to_numpy()
        unit, middle = layout.time_unit or stated_unit(table, column.name), np.nanmedian(times)
        if (
            unit is None
            and _EARLIEST_MJD < middle < 2 * _EARLIEST_MJD
            and _bin_width(times[np.isfinite(times)]) < 0.01
        ):
            raise InputError("its times could be MJD or seconds. Say which: --set time_unit=d or time_unit=s")
        seconds = factor(unit, "s", f"column '{column.name}'")
        if seconds == _DAY_S and middle > _EARLIEST_MJD:
            return to_mjd(column).to_numpy() * _DAY_S, 0.0
        return times * seconds, None
    if (column := find_any_column(table, _DATE_NAMES)) is not None:
        return to_mjd(column).to_numpy() * _DAY_S, 0.0
    if layout.file_bin_s is None:
        raise InputError("it has no times. Give the width of its bins: --set file_bin_s=0.1")
    return layout.file_bin_s * np.arange(len(table), dtype=float), None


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
