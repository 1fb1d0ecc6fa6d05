"""What table methods see of a source: magnitudes, colours and flux ratios."""

import numpy as np
import pandas as pd

from kevbench.specs.base import Settings
from kevbench.tracks.sources.columns import (
    ASTROMETRY,
    FLUX_FLOOR,
    MAGNITUDES,
    POSITION,
    VARIABILITY,
    X_RAY_FLUXES,
)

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


def features(sources: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Each row's features depend on that row alone, so nothing passes between folds."""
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
