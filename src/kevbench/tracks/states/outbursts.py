"""Joins outbursts into a data set in which each is clustered by itself."""

from collections.abc import Collection, Mapping

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.specs.base import Settings
from kevbench.tracks.states.features import features

FEATURE_PREFIX = "feature/"


def outburst_dataset(
    outbursts: Mapping[str, pd.DataFrame],
    settings: Settings,
    without_intermediate_labels: Collection[str] = (),
) -> Dataset:
    """Each table has one row an observation, with its measurements and its `label`, if it has one."""
    table = pd.concat(outbursts, names=["group", None]).reset_index("group").reset_index(drop=True)
    inputs = table.drop(columns=["group", "label"])
    metadata = pd.DataFrame(
        {"id": table["group"] + " " + table["mjd"].map("{:.4f}".format), "group": table["group"]}
    )
    if settings["k"] == "given":
        metadata["cluster_count"] = table.groupby("group")["label"].transform("nunique")
    # The measurements are stored with the truth, so that figures can be drawn from the results alone.
    truth = table[["label", "mjd", "flux", "hardness"]].join(
        features(inputs, settings).add_prefix(FEATURE_PREFIX)
    )
    truth["has_intermediate_labels"] = ~table["group"].isin(without_intermediate_labels)
    return Dataset(inputs, truth, metadata)
