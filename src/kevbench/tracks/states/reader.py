"""Reads a user's outburst: a MAXI light curve as downloaded, or a table of observations."""

import math
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from kevbench.dataset import FileSamples
from kevbench.errors import InputError
from kevbench.estimators.state_sequence import MIN_OBSERVATIONS
from kevbench.io.tables.columns import counted, find_any_column, name_key, normalised, numbers, placeholders
from kevbench.io.tables.files import read_table
from kevbench.io.tables.quantities import calendar_date, stated_unit, to_mjd
from kevbench.specs.base import Settings
from kevbench.tracks.states.maxi import MAXI_COLUMNS, maxi_detections
from kevbench.tracks.states.outbursts import is_persistent, outburst_ranges

MAX_OBSERVATIONS = 200_000
_NEEDED = ("mjd", "flux", "hardness")
_SPELLINGS = {
    "mjd": ("mjd", "mjd_obs", "jd", "date", "date_obs", "time"),
    "flux": ("flux", "total_flux", "intensity", "rate", "count_rate"),
    "hardness": ("hardness", "hardness_ratio", "hr"),
    "photon_index": ("photon_index", "gamma"),
    "disk_temperature": ("disk_temperature", "disc_temperature", "kt_in", "t_in"),
    "rms": ("rms", "fractional_rms", "frac_rms", "total_rms"),
    "high_energy_colour": ("high_energy_colour", "high_energy_color"),
    "qpo": ("qpo", "qpo_type"),
    "instrument": ("instrument",),
}
_SPELLINGS |= {
    f"{name}_err": tuple(
        form.format(spelling)
        for spelling in _SPELLINGS[name]
        for form in ("{}_err", "{}_error", "e_{}", "err_{}")
    )
    for name in ("hardness", "photon_index", "disk_temperature", "rms", "high_energy_colour")
}
# These are compared with fixed values, so a column in other units would give wrong names.
_USUAL_MEDIANS = {
    "rms": (0, 1, "a fraction or a percentage"),
    "photon_index": (0.5, 6, "a positive index, such as 1.7"),
    "disk_temperature": (0, 10, "in keV"),
}
_QPO_TYPES = {"a": "A", "b": "B", "c": "C", "no": "none", "noqpo": "none"}


class NotAnOutburstError(InputError):
    """The table has no column for the date, the flux or the hardness."""


def read(
    path: Path,
    settings: Settings,
    *,
    mjd_start: float = -math.inf,
    mjd_stop: float = math.inf,
    states: Annotated[int, Field(ge=1)] | None = None,
) -> FileSamples:
    """Read one outburst for `predict`.

    Parameters
    ----------
    path : Path
        A standard MAXI light curve, or a table with a date, a flux and a hardness.
    settings : Settings
        The task's settings, which do not matter here.
    mjd_start, mjd_stop : float
        The outburst's dates. Without them the file must hold just one outburst.
    states : int or None
        How many states it has, if that is known.

    Returns
    -------
    FileSamples
        The usable observations in order of time, and the file's rows between any chosen dates.
    """
    if not mjd_start < mjd_stop:
        raise InputError(f"mjd_start must be before mjd_stop, but they are {mjd_start:g} and {mjd_stop:g}.")
    expected = [name for names in _SPELLINGS.values() for name in names]
    table = read_table(path, expected, may_lack_header=True, keep_blank_rows=True)
    is_maxi = _is_maxi(table)
    notes: list[str] = []
    days = _maxi_days(table) if is_maxi else read_observations(table, notes)
    is_usable = is_complete(days)
    has_chosen_dates = not (math.isinf(mjd_start) and math.isinf(mjd_stop))
    if not has_chosen_dates:
        mjd_start, mjd_stop = _only_outburst(days, is_usable, is_maxi, notes)
    outside = (days["mjd"] < mjd_start) | (days["mjd"] >= mjd_stop)
    if (outside | days["mjd"].isna()).all():
        dates = f"{days['mjd'].min():g} to {days['mjd'].max():g}"
        raise InputError(f"no observation lies in that range. The file runs from MJD {dates}.")
    if unusable := int((~is_usable & ~outside).sum()):
        lack = "a 3 sigma detection or a hardness" if is_maxi else "a date, a hardness or a positive flux"
        notes.append(f"Gave no state to {counted(unusable, 'row')} without {lack}.")
    if outside.any():
        fate = "Left out" if has_chosen_dates else "Gave no state to"
        notes.append(f"{fate} {counted(outside.sum(), 'row')} outside the outburst's dates.")
    inputs = days[is_usable & ~outside].sort_values("mjd", kind="stable")
    _check(inputs, states)
    passthrough = days if is_maxi else _with_mjd_first(table, days["mjd"])
    if has_chosen_dates:
        passthrough = passthrough[~outside]
    rows = passthrough.index.get_indexer(inputs.index)
    return FileSamples(inputs.reset_index(drop=True), passthrough, rows, states, notes)


def is_complete(days: pd.DataFrame) -> pd.Series:
    """Return whether each observation has a date, a hardness and a positive flux."""
    return days[list(_NEEDED)].notna().all(axis=1) & (days["flux"] > 0)


def outburst_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns of `table` that describe an outburst, under the names that methods know."""
    found = {name: find_any_column(table, spellings) for name, spellings in _SPELLINGS.items()}
    return {name: column for name, column in found.items() if column is not None}


def _is_maxi(table: pd.DataFrame) -> bool:
    has_no_header = isinstance(table.columns, pd.RangeIndex)
    if has_no_header and table.shape[1] != len(MAXI_COLUMNS):
        raise InputError(
            f"it has {table.shape[1]} columns and no header, and a MAXI light curve has {len(MAXI_COLUMNS)}. "
            "Add a header that names mjd, flux and hardness."
        )
    bands = zip(MAXI_COLUMNS[1::2], table.columns[1::2], strict=False)
    return table.shape[1] == len(MAXI_COLUMNS) and (
        has_no_header or all(band in str(name) for band, name in bands)
    )


def _maxi_days(table: pd.DataFrame) -> pd.DataFrame:
    named = table.set_axis(MAXI_COLUMNS, axis=1)
    curve = numbers(named, MAXI_COLUMNS[1:]).assign(mjd=to_mjd(named["mjd"]))
    return maxi_detections(curve).reindex(curve.index).assign(mjd=curve["mjd"])


def read_observations(table: pd.DataFrame, notes: list[str], any_gap_mark: bool = False) -> pd.DataFrame:
    """Return the `outburst_columns` of `table` in the units that methods expect.

    `notes` is added to. With `any_gap_mark`, an infinity or a repeated word among numbers is a gap.
    """
    found = outburst_columns(table)
    for name in _NEEDED:
        if name not in found:
            raise NotAnOutburstError(
                f"no column '{name}'. It may also be named {', '.join(_SPELLINGS[name][1:])}."
            )
    days = pd.DataFrame({"mjd": to_mjd(found.pop("mjd"))})
    categories = {name: found.pop(name) for name in ("qpo", "instrument") if name in found}
    values = numbers(table, [column.name for column in found.values()], any_gap_mark)
    days[list(found)] = values.mask(placeholders(values, [name != "flux" for name in found])).to_numpy()
    for name, column in categories.items():
        days[name] = _qpo_types(column) if name == "qpo" else normalised(column)
    empty = [name for name in days if days[name].isna().all()]
    if needed := [name for name in empty if name in _NEEDED]:
        raise InputError(f"the column '{needed[0]}' has no values.")
    if not (days["flux"] > 0).any():
        raise InputError("no flux is above zero. Give the flux or the count rate, not its logarithm.")
    notes += [f"The column '{name}' has no values, and was not used." for name in empty]
    days = days.drop(columns=empty)
    # Fits record a component that was not needed as zero.
    for name in days.columns.intersection(["photon_index", "disk_temperature"]):
        days[name] = days[name].mask(days[name] == 0)
    if "rms" in days and (stated_unit(table, found["rms"].name) == "%" or days["rms"].median() > 1):
        days[days.columns.intersection(["rms", "rms_err"])] /= 100
        notes.append(f"Took the column '{found['rms'].name}' as a percentage.")
    for name in days.columns.intersection(list(_USUAL_MEDIANS)):
        low, high, meaning = _USUAL_MEDIANS[name]
        median = days[name].median()
        if median < low or median > high:
            raise InputError(
                f"the column '{found[name].name}' must be {meaning}, but its median is "
                f"{values[found[name].name].median():g}. Convert it, or rename it so that it is not used."
            )
    return days


def _qpo_types(column: pd.Series) -> pd.Series:
    types = normalised(column).fillna("no").map(name_key).str.removeprefix("type").map(_QPO_TYPES)
    if types.isna().any():
        raise InputError(
            f"'{column[types.isna()].iloc[0]}' in column '{column.name}' is not A, B, C or none."
        )
    return types


def _only_outburst(
    days: pd.DataFrame, is_usable: pd.Series, is_maxi: bool, notes: list[str]
) -> tuple[float, float]:
    ranges = outburst_ranges(days[days["mjd"].notna() & (is_usable | is_maxi)], is_usable)
    for start, stop, _ in ranges:
        _refuse_persistent(days[is_usable & days["mjd"].between(start, stop)])
    if len(ranges) > 1:
        lines = (
            f"\n  --set mjd_start={start} --set mjd_stop={stop}   "
            f"({calendar_date(start)} to {calendar_date(stop)}, peak flux {peak:.3g})"
            for start, stop, peak in ranges
        )
        raise InputError(f"it holds {len(ranges)} outbursts. Choose one:{''.join(lines)}")
    if not is_maxi:
        return -math.inf, math.inf
    if not ranges:
        raise InputError(
            "no outburst stands out. If there is one, give --set mjd_start=... --set mjd_stop=..."
        )
    notes.append(f"Took the one outburst, from MJD {ranges[0].start} to {ranges[0].stop}.")
    return ranges[0].start, ranges[0].stop


def _refuse_persistent(detections: pd.DataFrame) -> None:
    if is_persistent(detections):
        first, last = detections["mjd"].agg(["min", "max"])
        raise InputError(
            f"this is a persistent source, and no outburst: it is detected for {(last - first) / 365.25:.1f} "
            f"years (MJD {first:.0f} to {last:.0f}) with no rise from quiescence. The states are those of "
            "black-hole outbursts. If it is a black hole, choose under three years with --set mjd_start=... "
            "--set mjd_stop=..."
        )


def _check(inputs: pd.DataFrame, states: int | None) -> None:
    if not MIN_OBSERVATIONS <= len(inputs) <= MAX_OBSERVATIONS:
        raise InputError(
            f"it has {len(inputs)} usable observations, and an outburst needs from {MIN_OBSERVATIONS} "
            f"to {MAX_OBSERVATIONS:,}."
        )
    _refuse_persistent(inputs)
    if states is not None and states > len(inputs):
        raise InputError(f"{len(inputs)} observations are too few for {states} states.")
    for name in ("mjd", "hardness"):
        if inputs[name].nunique() == 1:
            raise InputError(f"the column '{name}' is constant, so no states can be told apart.")


def _with_mjd_first(table: pd.DataFrame, mjd: pd.Series) -> pd.DataFrame:
    return pd.concat([mjd, table[[name for name in table if name_key(name) != "mjd"]]], axis=1)
