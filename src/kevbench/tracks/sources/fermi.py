"""The Fermi-LAT tasks whose labels come from a second catalogue."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.io.tables.files import read_table
from kevbench.specs.base import Settings
from kevbench.specs.task import TableSource
from kevbench.tracks.table import table_dataset

_UNASSOCIATED = "UNAS"
_LONGEST_MILLISECOND_PERIOD_S = 0.03


def forward(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return 3FGL's labelled sources to train on, and those that only 4FGL-DR2 has labelled to test on.

    With the setting `test=3fgl` it returns the former alone, to be cross-validated.
    """
    table = read_table(files["data"], source.features)
    later = read_table(files["later"], ["ASSOC_FGL"])
    was_unknown = table[source.label] == _UNASSOCIATED
    is_trained_on = ~was_unknown & (table["Missing_Values_Flag"] == "0")
    if settings["test"] == "3fgl":
        return table_dataset(table[is_trained_on], source)
    names = table["Source_Name_3FGL"]
    found = later[later["ASSOC_FGL"].isin(names[was_unknown]) & (later["Category_4FGL"] != _UNASSOCIATED)]
    later_labels = names.map(found.set_index("ASSOC_FGL")["Category_4FGL"])
    table[source.label] = table[source.label].where(is_trained_on, later_labels)
    dataset = table_dataset(table, source)
    return replace(dataset, metadata=dataset.metadata.assign(train_only=is_trained_on))


def pulsars(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the sources of 4FGL-DR2, labelled by their spin period in the Third Pulsar Catalog."""
    table = read_table(files["data"], source.features)
    timed = read_table(files["pulsars"], ["PSRJ", "P0"])
    by_pulsar = table["ASSOC1"].str.removeprefix("PSR ").map(_periods_by(timed, "PSRJ"))
    # A pulsar's name changes when timing improves its position, but the LAT source keeps its own.
    by_source = table["Source_Name_4FGL"].map(_periods_by(timed, "FGLname"))
    periods = by_pulsar.fillna(by_source)
    is_fast = periods < _LONGEST_MILLISECOND_PERIOD_S
    table[source.label] = is_fast.map({True: "millisecond", False: "young"}).where(periods.notna())
    return table_dataset(table, source)


def _periods_by(timed: pd.DataFrame, column: str) -> pd.Series:
    """Periods by the name in `column`. A name that several pulsars share identifies none."""
    periods = timed["P0"].set_axis(timed[column].str.strip())
    return periods[~periods.index.duplicated(keep=False)]
