"""The columns of a source catalogue, and the colours, flux ratios and luminosities derived from them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kevbench.specs.base import Settings

X_RAY_FLUXES = ("Fs", "Fm", "Fh", "Fb")
VARIABILITY = ("P_intra", "P_inter")
SURVEYS = {
    "Gaia": ("Gmag", "BPmag", "RPmag"),
    "2MASS": ("Jmag", "Hmag", "Kmag"),
    "WISE": ("W1mag", "W2mag", "W3mag"),
}
MAGNITUDES = tuple(band for bands in SURVEYS.values() for band in bands)
ASTROMETRY = ("Plx", "e_Plx", "PM", "rgeo")
POSITION = ("RA", "Dec")

X_RAY = (*X_RAY_FLUXES, *(f"e_{name}" for name in X_RAY_FLUXES), *VARIABILITY)
OPTICAL = (*MAGNITUDES, *(f"e_{name}" for name in MAGNITUDES))
ATTRIBUTES = {
    "all": (*X_RAY, *OPTICAL, *ASTROMETRY),
    "photometry": (*X_RAY, *OPTICAL),
    "xray": X_RAY,
    "optical": OPTICAL,
    "position": POSITION,
}

FLUX_FLOOR = 8e-18
"""In erg/s/cm2. The catalogue gives this for a band with no counts."""

_COLOURS = (
    ("BPmag", "RPmag"),
    ("Gmag", "RPmag"),
    ("Gmag", "Jmag"),
    ("Gmag", "W2mag"),
    ("Jmag", "Hmag"),
    ("Hmag", "Kmag"),
    ("Kmag", "W1mag"),
    ("W1mag", "W2mag"),
    ("W2mag", "W3mag"),
)

NamedColumns = Iterator[tuple[str, pd.Series]]
_MORE_COLOURS = (("BPmag", "Gmag"), ("Gmag", "Kmag"), ("Jmag", "Kmag"), ("Jmag", "W1mag"), ("W1mag", "W3mag"))


def features(sources: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Log fluxes, hardness ratios, magnitudes, colours and flux ratios, from the columns that are there.

    Each row's features depend on that row alone, so nothing passes between folds.
    """
    table: dict[str, pd.Series] = {}
    if "Fb" in sources:
        flux = sources[list(X_RAY_FLUXES)].clip(lower=FLUX_FLOOR)
        table |= {f"log_{band}": np.log10(flux[band]) for band in flux}
        for soft, hard in (("Fs", "Fm"), ("Fm", "Fh")):
            table[f"hardness_{hard}_{soft}"] = (flux[hard] - flux[soft]) / (flux[hard] + flux[soft])
    table |= {
        name: sources[name] for name in (*VARIABILITY, *MAGNITUDES, *ASTROMETRY, *POSITION) if name in sources
    }
    if "Gmag" in sources:
        table |= {f"{blue}-{red}": sources[blue] - sources[red] for blue, red in _COLOURS}
    if "Gmag" in sources and "Fb" in sources:
        table |= {
            f"log_Fb/{band}": table["log_Fb"] + 0.4 * sources[band] for band in ("Gmag", "Jmag", "W1mag")
        }
    return pd.DataFrame(table)


def physical_features(sources: pd.DataFrame) -> pd.DataFrame:
    """The plain `features`, with significances, luminosities, speeds and colours that dust does not alter."""
    parts = [("Fb", _x_ray_features), ("Gmag", _photometric_features), ("Plx", _astrometric_features)]
    more = {name: values for needed, make in parts if needed in sources for name, values in make(sources)}
    table = features(sources, {}).assign(**more)
    return table.where(np.isfinite(table))


def _log(values: pd.Series) -> pd.Series:
    return np.log10(values.where(values > 0))


def _x_ray_features(sources: pd.DataFrame) -> NamedColumns:
    # Adding the error keeps a band with no counts near its upper limit, not at the catalogue's floor.
    soft, medium, hard = (
        sources[band].clip(lower=FLUX_FLOOR) + 0.5 * sources[f"e_{band}"].fillna(0)
        for band in ("Fs", "Fm", "Fh")
    )
    yield "log_Fm/Fs", _log(medium / soft)
    yield "log_Fh/Fm", _log(hard / medium)
    yield "log_Fh/Fs", _log(hard / soft)
    yield "curvature", _log(hard * soft / medium**2)
    yield "log_significance", _log(sources["Fb"] / sources["e_Fb"])
    yield "variability", -np.log10(1.0001 - sources[["P_intra", "P_inter"]].max(axis=1).clip(upper=1))


def _photometric_features(sources: pd.DataFrame) -> NamedColumns:
    for blue, red in _MORE_COLOURS:
        yield f"{blue}-{red}", sources[blue] - sources[red]
    # A magnitude without an error is an upper limit.
    yield "W2-W3_detected", (sources["W2mag"] - sources["W3mag"]).where(sources["e_W3mag"].notna())
    yield "surveys", sources[[bands[0] for bands in SURVEYS.values()]].notna().sum(axis=1).astype(float)
    yield (
        "infrared_without_dust",
        sources["Jmag"] - sources["Hmag"] - 1.7 * (sources["Hmag"] - sources["Kmag"]),
    )
    yield "gaia_shape", sources["BPmag"] - sources["Gmag"] - 0.45 * (sources["BPmag"] - sources["RPmag"])
    # Gaia's errors come from the scatter of many visits, so for a given magnitude they measure variability.
    for band in ("Gmag", "BPmag", "W1mag"):
        yield f"scatter_{band}", _log(sources[f"e_{band}"]) - 0.2 * sources[band].clip(lower=13)
    brightest = sources[list(MAGNITUDES[:-1])].min(axis=1)
    yield "brightest", brightest
    if "Fb" in sources:
        yield "log_Fb/brightest", _log(sources["Fb"]) + 0.4 * brightest.fillna(21)
        yield "log_Fh/Kmag", _log(sources["Fh"].clip(lower=FLUX_FLOOR)) + 0.4 * sources["Kmag"]


def _astrometric_features(sources: pd.DataFrame) -> NamedColumns:
    log_distance = _log(sources["rgeo"])
    yield "rgeo", log_distance
    yield "Plx", np.arcsinh(5 * sources["Plx"])
    yield "e_Plx", _log(sources["e_Plx"])
    yield "PM", _log(sources["PM"] + 0.02)
    yield "parallax_significance", np.arcsinh(sources["Plx"] / sources["e_Plx"])
    yield "motion_significance", np.arcsinh(sources["PM"] / sources["e_Plx"])
    yield "log_speed", _log(sources["PM"] + 0.02) + log_distance
    yield "log_luminosity", _log(sources["Fb"]) + 2 * log_distance
    for band in ("Gmag", "Kmag"):
        yield f"absolute_{band}", sources[band] - 5 * log_distance + 5
    yield (
        "absolute_without_dust",
        sources["Gmag"] - 1.9 * (sources["BPmag"] - sources["RPmag"]) - 5 * log_distance + 5,
    )
    yield "reduced_motion", sources["Gmag"] + 5 * _log(sources["PM"] + 0.02)
