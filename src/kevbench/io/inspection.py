"""Says what kevbench reads from a file of any supported kind."""

from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from kevbench.errors import InputError, error_context
from kevbench.io.astro import ogip
from kevbench.io.astro.events import event_table, read_events
from kevbench.io.astro.light_curves import (
    NAMES,
    LightCurve,
    from_fits,
    from_table,
    looks_like_a_curve,
)
from kevbench.io.astro.rate_tables import rate_table
from kevbench.io.astro.strain import holds_strain, opened_strain
from kevbench.io.astro.uneven_curves import read_uneven_curve
from kevbench.io.tables.columns import is_numbers, normalised
from kevbench.io.tables.files import check_size, is_fits, list_tables, read_table, split_selection
from kevbench.io.tables.quantities import stated_unit
from kevbench.signal.events import count_inside

Facts = dict[str, Any]


def inspect(file: str | PathLike[str]) -> Facts:
    """Says what is read from a file.

    Parameters
    ----------
    file
        A table, light curve, event file or strain file. `FILE[2]` picks one of several tables.

    Returns
    -------
    dict
        `kind`, `rows`, `columns` with their units, what was `dropped` and why, any time axis, and `notes`.
    """
    path = Path(file).expanduser()
    with error_context(split_selection(path)[0]):
        facts = _facts(path)
    return facts | {
        "dropped": {reason: int(count) for reason, count in facts.get("dropped", {}).items() if count}
    }


def _facts(path: Path) -> Facts:
    file, selection = split_selection(path)
    # A CDS table that is cut into parts has no file of its own name.
    if selection is None and file.exists() and (facts := _instrument_facts(file)):
        return facts
    tables = list_tables(file) if selection is None else {}
    notes = []
    if len(tables) > 1:
        largest = max(tables, key=lambda number: tables[number][0])
        path = Path(f"{file}[{largest}]")
        listed = "; ".join(description for _, description in tables.values())
        notes.append(f"This is {path.name}, the longest of the file's tables: {listed}.")
    table = read_table(path, NAMES, may_lack_header=True, may_be_empty=True)
    facts = _table(table) | {"notes": notes}
    if len(table) and looks_like_a_curve(table):
        try:
            return facts | {"kind": "lightcurve"} | _curve(from_table(table), len(table), facts["dropped"])
        except InputError as error:
            notes.append(_not_evenly_binned(error))
        if uneven := _uneven_curve_notes(path):
            return facts | {"kind": "lightcurve", "notes": [*notes, *uneven]}
    return facts


def _not_evenly_binned(error: InputError) -> str:
    return f"It cannot be read as an evenly binned light curve, since {error}"


def _uneven_curve_notes(path: Path) -> list[str]:
    """What is read from the file as an uneven curve. Empty if it is not one."""
    try:
        uneven = read_uneven_curve(path)
    except InputError:
        return []
    curve = uneven.curve
    return [
        f"As an uneven curve it has {len(curve)} points, {curve.is_limit.sum()} of them limits.",
        *uneven.notes,
    ]


def _instrument_facts(path: Path) -> Facts | None:
    """The facts of strain, or of events or a light curve in FITS. None for any other file."""
    check_size(path, may_be_huge=True)
    if h5py.is_hdf5(path) or not is_fits(path):
        return _strain(path) if holds_strain(path) else None
    with ogip.opened(path) as hdus:
        if (table := event_table(hdus)) is not None:
            return _fits_table("events", table) | _events(hdus, table)
        if found := rate_table(hdus):
            return _fits_table("lightcurve", found[0]) | _fits_curve(path, hdus, len(found[0].data))
    return None


def _fits_curve(path: Path, hdus: Any, rows: int) -> Facts:
    try:
        return _curve(from_fits(hdus), rows, {})
    except InputError as error:
        if rows and (uneven := _uneven_curve_notes(path)):
            return {"notes": [_not_evenly_binned(error), *uneven]}
        raise


def _table(table: pd.DataFrame) -> Facts:
    columns = [
        {
            "name": str(name + 1 if isinstance(table.columns, pd.RangeIndex) else name),
            "type": "number" if is_numbers(column) else "text",
            "unit": stated_unit(table, name),
            "missing": int(
                (column if pd.api.types.is_numeric_dtype(column) else normalised(column)).isna().sum()
            ),
        }
        for name, column in table.items()
    ]
    return {
        "kind": "table",
        "format": table.attrs["format"],
        "rows": len(table),
        "columns": columns,
        "dropped": table.attrs.get("dropped", {}),
    }


def _fits_table(kind: str, table: Any) -> Facts:
    columns = [{"name": column.name, "unit": column.unit or None} for column in table.columns]
    return {"kind": kind, "rows": int(table.header["NAXIS2"]), "table": table.name, "columns": columns}


def _events(hdus: Any, table: Any) -> Facts:
    events, notes = read_events(hdus, None, with_energies=False)
    inside = count_inside(events.good_times, events.times)
    try:
        energies = read_events(hdus, None, with_energies=True)[0].energies
        notes.append(f"The median energy is {pd.Series(energies).median():.3g} keV.")
    except InputError as error:
        notes.append(f"It has no energies, since {error}")
    return _time_axis(np.nanmin(events.times), np.nanmax(events.times), np.diff(events.good_times).sum()) | {
        "mjd_of_zero": ogip.split_keyword(table.header, "MJDREF", "MJDREF"),
        "good_time_intervals": len(events.good_times),
        "rows_in_good_time": inside,
        "dropped": {"outside the good times": len(events.times) - inside},
        "notes": notes,
    }


def _curve(curve: LightCurve, rows: int, dropped: dict[str, int]) -> Facts:
    used = sum(stretch.rates.shape[1] for stretch in curve.stretches())
    good_s = used * curve.bin_s if curve.good_times is None else np.diff(curve.good_times).sum()
    facts = _time_axis(curve.starts.min(), curve.starts.max() + curve.bin_s, good_s)
    if curve.good_times is not None:
        inside = count_inside(curve.good_times, curve.starts + curve.bin_s / 2)
        facts |= {"good_time_intervals": len(curve.good_times), "rows_in_good_time": inside}
    lost = {
        "without a time": rows - len(curve.starts),
        "without a rate, or in bad time": len(curve.starts) - used,
    }
    return facts | {"bin_s": curve.bin_s, "mjd_of_zero": curve.mjd_of_zero, "dropped": dropped | lost}


def _strain(path: Path) -> Facts:
    with opened_strain(path) as strain:
        lost = {reason: flags.sum() * strain.rate for reason, flags in strain.faults().items()}
        rows = len(strain.samples)
    lost["in a last part of a second"] = rows % strain.rate
    axis = _time_axis(
        strain.start_gps, strain.start_gps + rows / strain.rate, (rows - sum(lost.values())) / strain.rate
    )
    return {"kind": "strain", "rows": rows, "rate_hz": strain.rate, **axis, "dropped": lost}


def _time_axis(start: float, stop: float, good_s: float) -> Facts:
    return {
        "start_s": float(start),
        "stop_s": float(stop),
        "span_s": float(stop - start),
        "good_time_s": float(good_s),
    }
