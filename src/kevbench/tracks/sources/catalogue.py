"""Turns a labelled catalogue into a data set grouped by sky region."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.sky import link_neighbours
from kevbench.specs.base import Settings
from kevbench.tracks.sources.columns import ATTRIBUTES

LINK_RADIUS_DEG = 1.0


def sky_grouped(sources: pd.DataFrame, settings: Settings) -> Dataset:
    """`sources` has `id`, `label`, `RA`, `Dec` and the inputs. Any other column is left behind."""
    regions = link_neighbours(sources["RA"], sources["Dec"], LINK_RADIUS_DEG)
    metadata = pd.DataFrame(
        {
            "id": sources["id"],
            "group": [f"region-{region}" for region in regions],
            "ra": sources["RA"],
            "dec": sources["Dec"],
        }
    )
    return Dataset(
        sources[list(ATTRIBUTES[str(settings["attributes"])])].astype(float), sources[["label"]], metadata
    )


def chandra(settings: Settings, files: dict[str, Path]) -> Dataset:
    names = {"CSCv2_name": "id", "True_Class": "label", "CSCv2_RA": "RA", "CSCv2_DEC": "Dec"}
    return sky_grouped(pd.read_csv(files["training_set"]).rename(columns=names), settings)
