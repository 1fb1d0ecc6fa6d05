"""The Swift/BAT 105-month catalogue, whose header cuts three column names short to the same `GAMM`."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset, FileSamples
from kevbench.io.tables.columns import numbers, without_impossible_nines
from kevbench.io.tables.files import read_table
from kevbench.specs.base import Settings
from kevbench.specs.catalogue import find
from kevbench.specs.task import TableSource, TaskSpec
from kevbench.tracks.table import table_dataset, table_features
from kevbench.tracks.table_rows import row_samples

_PHOTON_INDICES = ("GAMMA", "GAMMA_LO", "GAMMA_HI")


def build(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the sources of the catalogue `files["data"]` that `source` selects."""
    return table_dataset(_catalogue(files["data"], source), source)


def read(path: Path, settings: Settings) -> FileSamples:
    """Return the features of each source at `path`, which is the catalogue or a table with its columns."""
    source = find(TaskSpec, "sources-bat").table
    assert source is not None
    table = _catalogue(path, source)
    values, notes = without_impossible_nines(numbers(table, source.features, any_gap_mark=True), False)
    inputs = table_features(values, source).set_axis(table.index)
    return row_samples(inputs, table, inputs.isna().all(axis=1), notes)


def _catalogue(path: Path, source: TableSource) -> pd.DataFrame:
    table = read_table(path, source.features, keep_blank_rows=True)
    names = table.columns.to_numpy(object, copy=True)
    if (names == "GAMM").sum() == len(_PHOTON_INDICES):
        names[names == "GAMM"] = _PHOTON_INDICES
    return table.set_axis(names, axis=1)
