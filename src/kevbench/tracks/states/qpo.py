"""The table of QPO types after Motta et al. 2015, in which some rows are filed under the wrong source."""

from pathlib import Path

from kevbench.dataset import Dataset
from kevbench.io.tables.files import read_table
from kevbench.specs.base import Settings
from kevbench.specs.task import TableSource
from kevbench.tracks.table import table_dataset

# An RXTE ObsID starts with the numbers of its proposal and its target.
_SOURCE_OF_TARGET = {
    "90058-16": "GRO J1655-40",
    "95108-01": "MAXI J1659-152",
    "95118-01": "MAXI J1659-152",
    "95358-01": "MAXI J1659-152",
}


def build(settings: Settings, files: dict[str, Path], source: TableSource) -> Dataset:
    """Return the QPOs of `files["data"]`, each grouped with the source that its ObsID points to."""
    table = read_table(files["data"], source.features)
    table["source"] = table["ID"].str[:8].map(_SOURCE_OF_TARGET).fillna(table["source"])
    return table_dataset(table, source)
