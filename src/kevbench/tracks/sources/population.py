"""The true properties of simulated X-ray sources, before any telescope sees them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kevbench.tracks.sources.features import MAGNITUDES


class Population(NamedTuple):
    """Pairs are the mean and the standard deviation of a normal distribution."""

    share: float
    per_field: float
    """How many members a field holds on average. They share its distance, dust and depth."""
    log_distance_pc: tuple[float, float]
    log_luminosity: tuple[float, float]
    photon_index: tuple[float, float]
    absolute_g: tuple[float, float]
    redness: tuple[float, float]
    infrared_excess: tuple[float, float]
    dust_av: float
    variable_share: float
    speed_km_s: float


# Round, textbook-like values. They make the classes overlap; they are not fitted to any catalogue.
POPULATIONS = {
    "AGN": Population(0.42, 1.6, (9.5, 0.35), (44.0, 0.6), (1.8, 0.4), (-23.0, 1.4), (0.7, 0.4), (1.0, 0.35), 0.15, 0.08, 0),
    "YSO": Population(0.28, 30, (2.7, 0.25), (29.9, 0.6), (2.3, 0.6), (6.5, 1.8), (2.0, 0.6), (0.35, 0.3), 2.5, 0.3, 12),
    "LM-STAR": Population(0.10, 2, (2.4, 0.4), (29.0, 0.8), (3.0, 0.6), (6.5, 2.2), (1.4, 0.6), (0.0, 0.08), 0.5, 0.2, 30),
    "HM-STAR": Population(0.06, 4, (3.2, 0.25), (31.7, 0.8), (2.6, 0.7), (-3.0, 1.8), (0.0, 0.3), (0.1, 0.15), 3.0, 0.1, 25),
    "NS": Population(0.04, 1.2, (3.3, 0.35), (31.8, 1.0), (2.3, 0.9), (16.0, 3.0), (0.5, 0.5), (0.0, 0.1), 2.0, 0.04, 200),
    "LMXB": Population(0.04, 2, (3.7, 0.2), (32.9, 1.0), (1.9, 0.6), (6.0, 2.5), (1.0, 0.5), (0.1, 0.2), 2.5, 0.3, 100),
    "CV": Population(0.035, 1.3, (2.9, 0.4), (31.0, 0.8), (1.4, 0.5), (9.0, 2.0), (0.5, 0.4), (0.2, 0.2), 0.6, 0.45, 45),
    "HMXB": Population(0.025, 1, (3.6, 0.2), (33.8, 1.1), (1.0, 0.5), (-3.5, 1.5), (0.1, 0.3), (0.25, 0.15), 5.0, 0.5, 60),
}  # fmt: skip

# For each of MAGNITUDES: the change per unit of redness, of infrared excess and of V-band extinction.
_REDNESS = np.array([0, 0.45, -0.55, -1.25, -1.6, -1.7, -1.75, -1.75, -1.75])
_EXCESS = np.array([0, 0, 0, -0.2, -0.5, -1.2, -2.4, -3.4, -6.2])
_EXTINCTION = np.array([0.8, 1.05, 0.6, 0.28, 0.18, 0.11, 0.06, 0.05, 0.05])
_BAND_EDGES_KEV = {"Fs": (0.5, 1.2), "Fm": (1.2, 2.0), "Fh": (2.0, 7.0)}
_CM_PER_PC = 3.086e18


def draw_sources(count: int, random: np.random.Generator) -> pd.DataFrame:
    """About `count` sources with their class, position, fluxes, magnitudes, distance and proper motion."""
    tables = [
        _draw_class(population, max(2, round(count * population.share)), random).assign(label=label)
        for label, population in POPULATIONS.items()
    ]
    return pd.concat(tables).sample(frac=1, random_state=random).reset_index(drop=True)


def magnitudes(g: np.ndarray, redness: np.ndarray, excess: np.ndarray, dust_av: np.ndarray) -> pd.DataFrame:
    """Every band's magnitude, from the G magnitude that the object would have without dust."""
    shifts = np.outer(redness, _REDNESS) + np.outer(excess, _EXCESS) + np.outer(dust_av, _EXTINCTION)
    return pd.DataFrame(g[:, None] + shifts, columns=MAGNITUDES)


def _draw_class(population: Population, count: int, random: np.random.Generator) -> pd.DataFrame:
    fields = max(2, round(count / population.per_field))
    field = random.integers(fields, size=count)

    def normal(mean_and_spread: tuple[float, float], shared_in_field: float = 0.2) -> np.ndarray:
        common, own = random.normal(size=fields)[field], random.normal(size=count)
        mixed = np.sqrt(shared_in_field) * common + np.sqrt(1 - shared_in_field) * own
        return np.asarray(mean_and_spread[0] + mean_and_spread[1] * mixed)

    is_galactic = population.speed_km_s > 0
    distance = 10 ** normal(population.log_distance_pc, 0.95 if is_galactic else 0)
    dust = population.dust_av * np.exp(normal((-0.3, 0.8), 0.6))
    unreddened_g = normal(population.absolute_g) + 5 * np.log10(distance / 10)
    table = magnitudes(unreddened_g, normal(population.redness), normal(population.infrared_excess), dust)
    flux = 10 ** normal(population.log_luminosity) / (4 * np.pi * (distance * _CM_PER_PC) ** 2)
    index = normal(population.photon_index)
    shares = {band: np.sqrt(a * b) ** (1 - index) * (b - a) for band, (a, b) in _BAND_EDGES_KEV.items()}
    for band, (low, high) in _BAND_EDGES_KEV.items():
        absorbed = np.exp(-0.4 * dust * np.sqrt(low * high) ** -2.5)
        table[band] = flux * absorbed * shares[band] / sum(shares.values())
    declination = np.degrees(np.arcsin(random.uniform(-0.98, 0.98, fields)))[field]
    return table.assign(
        RA=(random.uniform(0, 360, fields)[field] + random.normal(0, 0.08, count)) % 360,
        Dec=declination + random.normal(0, 0.08, count),
        distance_pc=distance,
        motion_mas_yr=population.speed_km_s * np.exp(normal((0, 0.6), 0.7)) * 211 / distance,
        is_variable=random.random(count) < population.variable_share,
        flux_per_count=10 ** normal((-15.6, 0.35), 1),
    )
