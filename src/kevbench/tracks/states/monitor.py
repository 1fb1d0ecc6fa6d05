"""Flux and hardness from the energy bands of an all-sky monitor."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DETECTION_SIGMA = 3
MAXI_COLUMNS = ("mjd", "2-20", "2-20 err", "2-4", "2-4 err", "4-10", "4-10 err", "10-20", "10-20 err")


class Band(NamedTuple):
    flux: pd.Series
    error: pd.Series

    def plus(self, other: "Band") -> "Band":
        return Band(self.flux + other.flux, np.hypot(self.error, other.error))

    @property
    def is_detected(self) -> pd.Series:
        return self.flux > DETECTION_SIGMA * self.error


def observations(mjd: pd.Series, total: Band, soft: Band, hard: Band) -> pd.DataFrame:
    hardness = hard.flux / soft.flux
    return pd.DataFrame(
        {
            "mjd": mjd,
            "flux": total.flux,
            "flux_err": total.error,
            "hardness": hardness,
            "hardness_err": np.hypot(hard.error, hardness * soft.error) / soft.flux,
        }
    )


def maxi_detections(curve: pd.DataFrame) -> pd.DataFrame:
    """The days of a standard MAXI curve on which the source was detected, with hardness as 4-10 / 2-4 keV."""
    total, soft, hard = (Band(curve[band], curve[f"{band} err"]) for band in ("2-20", "2-4", "4-10"))
    return observations(curve["mjd"], total, soft, hard)[
        total.is_detected & (soft.flux > 0) & (hard.flux > 0)
    ]
