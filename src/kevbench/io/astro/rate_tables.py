"""The bins of an OGIP rate table: their times, energy bands and exposure (OGIP/93-003)."""

import re
from typing import Any

import numpy as np

from kevbench.errors import InputError
from kevbench.io.astro import ogip
from kevbench.signal.arrays import BoolArray, FloatArray

# A bin is a gap if it was exposed for less than this share of what is usual in its curve.
_LEAST_EXPOSURE = 0.5
_WHOLE = 0.99


def rate_table(hdus: Any) -> tuple[Any, str] | None:
    """Return the table of a light curve and the name of its rate, or None if the file has none."""
    for name in ogip.RATE_COLUMNS:
        for table in ogip.tables_with(hdus, name):
            columns = ogip.column_names(table)
            # Even bins need no times. A spectrum also has a rate, and may keep its events' TIMEDEL.
            if "TIME" in columns or ("TIMEDEL" in table.header and "CHANNEL" not in columns):
                return table, name
    return None


def bin_times(table: Any) -> FloatArray:
    """Return each bin's time in seconds: from TIME, or else in steps of TIMEDEL from TIMEZERO."""
    if "TIME" in ogip.column_names(table):
        return ogip.mission_seconds(table, "TIME")
    zero = ogip.split_keyword(table.header, "TIMEZERO", "TIMEZER") or 0.0
    return ogip.header_seconds(table, zero, "TIME") + ogip.resolution_s(table) * np.arange(len(table.data))


def stated_widths(table: Any) -> FloatArray | None:
    """Return each bin's width in seconds, from the column TIMEDEL or else the keyword, or None."""
    if "TIMEDEL" in ogip.column_names(table):
        widths: FloatArray = ogip.values_of(table, "TIMEDEL")[0]
        if unit := table.columns["TIMEDEL"].unit:
            return widths * ogip.seconds_per(unit)
        return widths * ogip.header_seconds(table, 1.0, "TIME")
    width = ogip.resolution_s(table)
    return np.full(len(table.data), width) if width > 0 else None


def separate_bands(hdus: Any, table: Any, values: FloatArray) -> list[int]:
    """Return the rows of `values` that can be added up without counting a photon twice.

    Of bands that overlap, the widest is taken.
    """
    if len(values) == 1:
        return [0]
    limits = _band_limits(hdus, table, len(values))
    if limits is None:
        for band, own in enumerate(values):
            # Two equal bands are no evidence that one is the total.
            if len(values) > 2 and np.allclose(2 * own, values.sum(axis=0), 1e-3, 0, equal_nan=True):
                return [band]
        return list(range(len(values)))
    low, high = limits.T
    kept: list[int] = []
    for band in np.argsort(low - high, kind="stable"):
        overlaps = np.minimum(high[band], high[kept]) - np.maximum(low[band], low[kept])
        if not (overlaps > 1e-3 * (high[band] - low[band])).any():
            kept.append(int(band))
    return sorted(kept)


def exposed_rates(
    table: Any, name: str, bands: list[int], widths: FloatArray, good_shares: FloatArray
) -> tuple[FloatArray, list[str]]:
    """Return the column `name` for each second of exposure, with NaN for barely exposed bins, and notes.

    `good_shares` is the share of each bin that lies in good time.
    """
    values = ogip.values_of(table, name)[bands]
    are_counts = name.endswith("COUNTS") and not is_per_second(table.columns[name].unit or "")
    columns = ogip.column_names(table)
    is_good = is_well_exposed(good_shares)
    notes: list[str] = []
    if columns & {"FRACEXP", "EXPOSURE"}:
        shares, notes = _stated_shares(table, widths)
        shares = shares[bands] if len(shares) > 1 else shares
        # eROSITA's FRACEXP also counts lost area. Its FRACTIME is the time alone.
        is_good = is_good & is_well_exposed(
            ogip.values_of(table, "FRACTIME") if "FRACTIME" in columns else shares
        )
        # A rate beside such a column is corrected already.
        shares = shares if are_counts else np.ones(len(widths))
    elif _usual(good_shares) > _WHOLE:
        # The file does not say whether its few partly exposed bins are corrected, so they are not used.
        is_good = good_shares > _WHOLE
        shares = np.ones(len(widths))
    else:
        is_raw = are_counts or _are_whole_numbers(values * widths)
        shares = good_shares if is_raw else np.ones(len(widths))
        action = (
            "were corrected for the rest" if is_raw else "are not whole counts, so were taken as corrected"
        )
        notes.append(f"Its bins lie about {_usual(good_shares):.0%} in good time. Their rates {action}.")
    divisors = shares * widths if are_counts else shares
    return values / np.where(is_good & (divisors > 0), divisors, np.nan), notes


def _band_limits(hdus: Any, table: Any, count: int) -> FloatArray | None:
    keys = [(f"E_MIN{band}", f"E_MAX{band}") for band in range(1, count + 1)]
    if all(key in table.header for pair in keys for key in pair):
        return np.array([[table.header[key] for key in pair] for pair in keys], float)
    for pair in (("E_MIN", "E_MAX"), ("E_LO", "E_HI")):
        for bounds in ogip.tables_with(hdus, *pair):
            if len(bounds.data) == count:
                return np.column_stack([ogip.values_of(bounds, name)[0] for name in pair])
    return None


def _stated_shares(table: Any, widths: FloatArray) -> tuple[FloatArray, list[str]]:
    if "FRACEXP" in ogip.column_names(table):
        return ogip.values_of(table, "FRACEXP"), []
    return exposed_shares(ogip.values_of(table, "EXPOSURE"), table.columns["EXPOSURE"].unit, widths)


def is_per_second(words: str) -> bool:
    """Return whether a column's name or unit says that it is a rate."""
    return bool(re.search(r"rate|(/|per)[ _]?s|s(ec)?[\^*{(]*-1", words.lower()))


def exposed_shares(
    exposures: FloatArray, unit: str | None, widths: FloatArray | float
) -> tuple[FloatArray, list[str]]:
    """Return the share of each bin that was exposed, and a note if the `exposures` are no times."""
    try:
        shares = exposures * ogip.seconds_per(unit) / widths
    except InputError:
        kind = f"is in {unit}"
    else:
        if _usual(shares) * _WHOLE <= 1:
            return shares, []
        kind = "is longer than its bins"
    note = f"Its EXPOSURE {kind}, so it is no time. Rates are counts a second at its median exposure."
    return exposures / widths / _usual(exposures / widths), [note]


def _usual(shares: FloatArray) -> float:
    exposed = shares[shares > 0]
    return float(np.median(exposed)) if len(exposed) else 1.0


def is_well_exposed(shares: FloatArray) -> BoolArray:
    """Return which bins were exposed for enough of their width to be used."""
    return shares >= _LEAST_EXPOSURE * _usual(shares)


def _are_whole_numbers(counts: FloatArray) -> bool:
    known = counts[np.isfinite(counts)]
    return len(np.unique(known.round())) > 1 and np.allclose(known, known.round(), 2e-7, 1e-3)
