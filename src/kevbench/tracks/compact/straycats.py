"""The StrayCats catalogue, which lists one measurement under two objects."""

from pathlib import Path

from kevbench.dataset import Dataset
from kevbench.io.tables.files import read_table
from kevbench.specs.base import Settings
from kevbench.specs.task import TableSource
from kevbench.tracks.table import table_dataset

_MEASUREMENT = ["ObsID", "Module", "Area (cm2)", "Total Counts (3-8 keV)"]


def build(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the rows of `files["data"]`. Copies of a row go with its first object, and so in one fold."""
    table = read_table(files["data"])
    copies = table.groupby([*_MEASUREMENT, source.label], dropna=False)
    table[source.group] = copies[source.group].transform("first")
    return table_dataset(table, source)
