"""X-ray binaries as daily rows of intensity and two colours, from MAXI or RXTE's ASM."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError
from kevbench.signal.arrays import Rows
from kevbench.signal.curves import Stretch
from kevbench.signal.windows import Windows, slide
from kevbench.specs.base import Settings

COLUMNS = ("intensity", "soft_colour", "hard_colour")
_CLASS_BY_TYPE = {"BH": "black-hole", "Pulsar": "pulsar"}
_OTHERS = "non-pulsing"


def daily_rows(settings: Settings, files: dict[str, Path]) -> Dataset:
    rows = _read_all(files)
    return _dataset(rows[list(COLUMNS)], rows, settings)


def daily_windows(settings: Settings, files: dict[str, Path]) -> Dataset:
    rows = _read_all(files)
    if settings["classes"] == 2:
        rows = rows[rows["label"] != _OTHERS].reset_index(drop=True)
    windows, firsts = row_windows(rows, list(rows.groupby("group").indices.values()), settings)
    return _dataset(windows, rows.iloc[firsts], settings)


def row_windows(rows: pd.DataFrame, records: Sequence[Rows], settings: Settings) -> tuple[Windows, Rows]:
    """Windows of consecutive rows of each record, whatever days lie between, and each window's first row."""
    length = int(settings["window_rows"])
    if (longest := max(map(len, records))) < length:
        raise InputError(f"the longest record has {longest} rows, and a window needs {length}.")
    values = rows[list(COLUMNS if settings["colours"] else COLUMNS[:1])].to_numpy().T
    stretches = [Stretch(0, 1, values[:, record]) for record in records]
    windows, _, _ = slide(stretches, length, int(settings["stride_rows"]))
    return windows, np.concatenate(records)[windows.starts]


def _read_all(files: dict[str, Path]) -> pd.DataFrame:
    tables = []
    for name, path in files.items():
        # Some files fuse the object's name with its type, so the columns are counted from the right.
        cells = pd.read_csv(path, sep=r"\s+", header=None)
        kind = cells.iloc[0, -5]
        label = next((label for end, label in _CLASS_BY_TYPE.items() if kind.endswith(end)), _OTHERS)
        table = cells.iloc[:, -3:].set_axis(COLUMNS, axis=1)
        tables.append(table.assign(id=[f"{name} {row}" for row in table.index], group=name, label=label))
    return pd.concat(tables, ignore_index=True)


def _dataset(inputs: pd.DataFrame | Windows, about: pd.DataFrame, settings: Settings) -> Dataset:
    metadata = about[["id", "group"]]
    if settings["folds"] == "each-object":
        metadata = metadata.assign(fold=metadata["group"])
    return Dataset(inputs, about[["label"]], metadata)
