"""Tiles from a table of triggers, as Omicron writes them."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from kevbench.errors import InputError
from kevbench.io.astro.strain import datasets_in, opened_hdf5
from kevbench.io.tables.columns import find_any_column, numbers
from kevbench.io.tables.files import read_table
from kevbench.io.tables.quantities import factor, stated_unit
from kevbench.signal.arrays import FloatArray

_SPELLINGS = (
    ("time", "peak_time", "gps", "gps_time", "peak"),
    ("frequency", "peak_frequency", "freq", "central_freq"),
    ("q", "q_value"),
    ("snr",),
)
_UNITS = ("s", "Hz")
_LONGEST_TILE_S = 100
_LATEST_GPS = 1e10
# A tile's duration times its bandwidth is at most about 1.
_LARGEST_TILE_AREA = 2


def trigger_table(path: Path) -> pd.DataFrame:
    """Return the table of triggers in an HDF5 file or any other table."""
    if not h5py.is_hdf5(path):
        return read_table(path, [name for names in _SPELLINGS for name in names], may_be_empty=True)
    with opened_hdf5(path) as file:
        items = datasets_in(file)
        candidates = [item for item in items if "snr" in map(str.lower, item.dtype.names or ())]
        # A file may hold the clusters of its tiles as well.
        of_tiles = [item for item in candidates if "cluster" not in item.name.lower()]
        tables = [item[()] for item in of_tiles or candidates]
        if len(tables) == 1:
            columns = {name: tables[0][name] for name in tables[0].dtype.names}
        else:
            size = next((item.shape for item in items if item.name.lower().endswith("/snr")), None)
            columns = {item.name.rpartition("/")[2]: item[()] for item in items if item.shape == size}
        if len(tables) > 1 or not columns:
            raise InputError("it holds no strain, and not exactly one table with a column 'snr'.")
    native = {name: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()}
    return pd.DataFrame({name: list(v) if v.ndim > 1 else v for name, v in native.items()}).rename_axis("row")


def read_triggers(path: Path) -> FloatArray:
    """Return rows of time, frequency, Q and energy Z. Omicron's squared SNR is 2 Z - 2."""
    table = trigger_table(path)
    if clusters := _count_clusters(table):
        raise InputError(
            f"its rows are clusters already, and not tiles: {clusters} of {len(table)} cover more than one "
            "tile. Write the triggers without clustering, or give the strain itself."
        )
    found = [find_any_column(table, spellings) for spellings in _SPELLINGS]
    names = [
        wanted[0] if column is None else column.name for wanted, column in zip(_SPELLINGS, found, strict=True)
    ]
    values = numbers(table, names)
    for name, unit in zip(names, _UNITS, strict=False):
        values[name] *= factor(stated_unit(table, name), unit, f"column '{name}'")
    if (nanoseconds := find_any_column(table, [f"{names[0]}_ns"])) is not None:
        values[names[0]] += numbers(table, [nanoseconds.name])[nanoseconds.name] / 1e9
    time, frequency, q, snr = values.to_numpy().T
    is_sound = (np.abs(time) < _LATEST_GPS) & (snr > 0) & (q > 0) & (q < _LONGEST_TILE_S * frequency)
    if not is_sound.all():
        raise InputError(
            f"{table.index.name} {table.index[is_sound.argmin()]} lacks a value, or has an impossible "
            "time in seconds, frequency, Q or SNR."
        )
    return np.column_stack([time, frequency, q, snr**2 / 2 + 1])


def _count_clusters(table: pd.DataFrame) -> int:
    """A cluster has the time, frequency and Q of its loudest tile, so only its extent gives it away."""

    def column(*spellings: str) -> pd.Series:
        found = find_any_column(table, spellings)
        return pd.Series(np.nan, table.index) if found is None else numbers(table, [found.name])[found.name]

    duration = column("duration").fillna(column("tend") - column("tstart"))
    bandwidth = column("bandwidth").fillna(column("fend") - column("fstart"))
    return int(((duration * bandwidth > _LARGEST_TILE_AREA) | (column("size", "cluster_size") > 1)).sum())
