"""A simulated optical catalogue in which each X-ray source's counterpart has to be found."""

import numpy as np
import pandas as pd

from kevbench.signal.crossmatch import counterparts
from kevbench.signal.sky import Positions
from kevbench.tracks.sources.population import magnitudes

FIELD_RADIUS_ARCSEC = 150
_STARS_PER_SQUARE_DEGREE = 4000
_FAINTEST_G = 21.0
# ROSAT's 1 sigma in each coordinate, from bright sources on the axis to faint ones off it.
_POSITION_ERRORS_ARCSEC = (4, 14)


def field_stars(sources: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Unrelated stars around each source, with the columns of a true source's optical side."""
    area = np.pi * (FIELD_RADIUS_ARCSEC / 3600) ** 2
    near = sources.loc[sources.index.repeat(random.poisson(_STARS_PER_SQUARE_DEGREE * area, len(sources)))]
    count = len(near)
    # Star counts double with each magnitude.
    g = _FAINTEST_G - random.exponential(1 / np.log(2), count)
    redness, excess = random.normal(1.3, 0.5, count), random.normal(0, 0.08, count)
    distance = 10 ** ((g - 2 - 3.5 * redness) / 5 + 1 + random.normal(0, 0.15, count))
    reach, angle = FIELD_RADIUS_ARCSEC * np.sqrt(random.random(count)), random.uniform(0, 2 * np.pi, count)
    ra, dec = _moved(near, reach * np.cos(angle), reach * np.sin(angle))
    motion = 40 * np.exp(random.normal(0, 0.6, count)) * 211 / distance
    return magnitudes(g, redness, excess, np.zeros(count)).assign(
        RA=ra, Dec=dec, distance_pc=distance, motion_mas_yr=motion
    )


def search(
    sources: pd.DataFrame,
    catalogue: pd.DataFrame,
    strategy: str,
    radius_arcsec: float,
    random: np.random.Generator,
) -> pd.Series:
    """The catalogue's row that is taken for each source, or -1, from a position as poor as ROSAT's."""
    errors = random.uniform(*_POSITION_ERRORS_ARCSEC, len(sources))
    measured = _moved(sources, *(errors * random.normal(size=(2, len(sources)))))
    optical = Positions(catalogue["RA"].to_numpy(), catalogue["Dec"].to_numpy())
    return counterparts(measured, optical, strategy, radius_arcsec, catalogue["Gmag"].to_numpy(), errors)[
        "counterpart"
    ]


def _moved(table: pd.DataFrame, east_arcsec: np.ndarray, north_arcsec: np.ndarray) -> Positions:
    ra, dec = table["RA"].to_numpy(), table["Dec"].to_numpy()
    return Positions((ra + east_arcsec / 3600 / np.cos(np.radians(dec))) % 360, dec + north_arcsec / 3600)
