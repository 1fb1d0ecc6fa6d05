"""Joins outbursts into a data set in which each is clustered by itself."""

from collections.abc import Mapping

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.specs.base import Settings


def outburst_dataset(outbursts: Mapping[str, pd.DataFrame], settings: Settings) -> Dataset:
    """Each table has one row an observation, with its measurements and its `label`, if it has one."""
    table = pd.concat(outbursts, names=["group", None]).reset_index("group").reset_index(drop=True)
    metadata = pd.DataFrame(
        {
            "id": table["group"] + " " + table["mjd"].map("{:.4f}".format),
            "group": table["group"],
            "cluster_count": table.groupby("group")["label"].transform("nunique"),
        }
    )
    return Dataset(table.drop(columns=["group", "label"]), table[["label"]], metadata)
