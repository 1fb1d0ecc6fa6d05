"""Flux and colours from the energy bands of an all-sky monitor such as MAXI."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DETECTION_SIGMA = 3
MAXI_COLUMNS = ("mjd", "2-20", "2-20 err", "2-4", "2-4 err", "4-10", "4-10 err", "10-20", "10-20 err")
# In photons/cm2/s. Near the Galactic plane a band shows about this much with the source off, which can
# outweigh the weak 10-20 keV flux of a soft state.
_BACKGROUND_ERROR = 0.02


class Band(NamedTuple):
    """The light curve of one energy band, with its errors."""

    flux: pd.Series
    error: pd.Series

    def plus(self, other: "Band") -> "Band":
        """Return the sum of this band and another."""
        return Band(self.flux + other.flux, np.hypot(self.error, other.error))

    def over(self, other: "Band") -> tuple[pd.Series, pd.Series]:
        """Return the ratio of this band to another, and its error."""
        ratio = self.flux / other.flux
        return ratio, np.hypot(self.error, ratio * other.error) / other.flux

    @property
    def is_detected(self) -> pd.Series:
        """Whether each flux is over three times its error."""
        return self.flux > DETECTION_SIGMA * self.error


def observations(mjd: pd.Series, total: Band, soft: Band, hard: Band) -> pd.DataFrame:
    """Return a table of the date, the total flux and the hardness (hard / soft), with their errors."""
    hardness, hardness_err = hard.over(soft)
    return pd.DataFrame(
        {
            "mjd": mjd,
            "flux": total.flux,
            "flux_err": total.error,
            "hardness": hardness,
            "hardness_err": hardness_err,
        }
    )


def maxi_detections(curve: pd.DataFrame) -> pd.DataFrame:
    """Return the days of a standard MAXI curve (with `MAXI_COLUMNS`) on which the source was detected.

    `hardness` is 4-10 / 2-4 keV, and `high_energy_colour` is 10-20 / 4-10 keV.
    """
    total, soft, medium, hard = (Band(curve[band], curve[f"{band} err"]) for band in MAXI_COLUMNS[1::2])
    days = observations(curve["mjd"], total, soft, medium)
    hard = Band(hard.flux, np.hypot(hard.error, _BACKGROUND_ERROR))
    days["high_energy_colour"], days["high_energy_colour_err"] = hard.over(medium)
    return days[total.is_detected & (soft.flux > 0) & (medium.flux > 0)]
