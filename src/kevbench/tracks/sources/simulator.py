"""Observes simulated sources: counting noise, survey limits and the search for optical counterparts."""

from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.crossmatch import counterparts
from kevbench.signal.sky import Positions
from kevbench.specs.base import Settings
from kevbench.tracks.sources.catalogue import sky_grouped
from kevbench.tracks.sources.features import FLUX_FLOOR, MAGNITUDES
from kevbench.tracks.sources.population import draw_sources, magnitudes

_LIMITING_MAGNITUDES = np.array([21.0, 21.0, 20.3, 16.8, 16.0, 15.4, 17.8, 16.8, 12.0])
_ENERGY_PER_PHOTON = {"Fs": 1.0, "Fm": 0.8, "Fh": 3.5}

FIELD_RADIUS_ARCSEC = 150
_STARS_PER_SQUARE_DEGREE = 4000
_FAINTEST_G = 21.0
# ROSAT's 1 sigma in each coordinate, from bright sources on the axis to faint ones off it.
_POSITION_ERRORS_ARCSEC = (4, 14)


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Return simulated sources, drawn and observed as `settings` ask. No `files` are needed."""
    random = np.random.default_rng(2003)
    true = draw_sources(int(settings["sources"]), random)
    x_rays, optical = _x_rays(true, random), _optical(true, random)
    if settings["counterpart"] != "true":
        optical = _searched_for(true, optical, settings, random)
    observed = pd.concat([true[["label", "RA", "Dec"]], x_rays, optical], axis=1)
    return sky_grouped(observed.assign(id=[f"sim-{row}" for row in true.index]), settings)


def _searched_for(
    true: pd.DataFrame, optical: pd.DataFrame, settings: Settings, random: np.random.Generator
) -> pd.DataFrame:
    """The optical side of whatever object the search takes for each source, right or wrong."""
    stars = field_stars(true, random)
    everything = pd.concat(
        [optical.join(true[["RA", "Dec"]]), _optical(stars, random).join(stars[["RA", "Dec"]])]
    )
    catalogue = everything[everything[list(MAGNITUDES)].notna().any(axis=1)].reset_index(drop=True)
    rows = search(true, catalogue, str(settings["counterpart"]), float(settings["radius_arcsec"]), random)
    return catalogue[optical.columns].reindex(rows).reset_index(drop=True)


def _x_rays(true: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(index=true.index)
    for band, energy in _ENERGY_PER_PHOTON.items():
        per_count = true["flux_per_count"] * energy
        counts = random.poisson(true[band] / per_count)
        table[band] = (counts * per_count).clip(lower=FLUX_FLOOR)
        table[f"e_{band}"] = np.sqrt(counts + 1) * per_count
    table["Fb"] = table[list(_ENERGY_PER_PHOTON)].sum(axis=1)
    table["e_Fb"] = np.sqrt((table[[f"e_{band}" for band in _ENERGY_PER_PHOTON]] ** 2).sum(axis=1))
    # The probability of variability is uniform for a steady source, and nears 1 for a bright variable one.
    evidence = 1 + true["is_variable"] * (table["Fb"] / table["e_Fb"]) ** 2
    table["P_intra"] = random.random(len(true)) ** (1 / evidence)
    table["P_inter"] = (random.random(len(true)) ** (1 / (1 + evidence))).where(
        random.random(len(true)) < 0.45
    )
    return table


def _optical(true: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    exact = true[list(MAGNITUDES)]
    errors = (0.01 + 0.2 * 10 ** (0.4 * (exact - _LIMITING_MAGNITUDES))).clip(upper=1)
    measured = exact + errors * random.normal(size=exact.shape)
    seen = measured < _LIMITING_MAGNITUDES + random.normal(0, 0.3, exact.shape)
    table = pd.concat([measured.where(seen), errors.where(seen).add_prefix("e_")], axis=1)
    error = (0.015 + 10 ** (0.3 * (table["Gmag"] - 20.6))).where(table["Gmag"] < 20.6)
    parallax = 1000 / true["distance_pc"] + error * random.normal(size=len(true))
    motion = np.hypot(true["motion_mas_yr"] + error * random.normal(size=len(true)), error)
    # As in Gaia's geometric distances, a poor parallax falls back on a Galactic prior.
    trust = 1 / (1 + (error / 0.25) ** 2)
    distance = 1000 / (trust * parallax.clip(lower=0.05) + (1 - trust) * 0.4)
    return table.assign(Plx=parallax, e_Plx=error, PM=motion, rgeo=distance)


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
