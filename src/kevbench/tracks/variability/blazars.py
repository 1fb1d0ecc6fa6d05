"""Weekly Fermi-LAT light curves of blazars."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.io.tables.files import read_table
from kevbench.signal.curves import Curve, Curves
from kevbench.specs.base import Settings
from kevbench.tracks.curves import Training, reader

_CLASSES = {"fsrq": "FSRQ", "bll": "BL Lac"}
_WEEK_S = 7 * 86400.0
_TRAINING = Training(
    since_trigger=False,
    time_scales_s=(_WEEK_S, _WEEK_S),
    rate_exponent=-7,
    rate_decades=2,
    rate_unit="ph/(cm2 s)",
)

read = reader(lambda settings: _TRAINING)


def build(settings: Settings, files: Mapping[str, Path]) -> Dataset:
    """Return each blazar's curve, with its optical class from the 4LAC catalogue."""
    catalogue = pd.concat([read_table(files[name]) for name in ("high_latitudes", "low_latitudes")])
    classes = catalogue["CLASS"].set_axis(catalogue["Source_Name"].str.strip())
    paths = sorted(files["curves"].glob("4FGL*.json"))
    # The space after 4FGL is a plus in the name of a file.
    names = [path.stem.replace("+", " ", 1) for path in paths]
    return Dataset(
        Curves.of(map(_read_curve, paths)),
        pd.DataFrame({"label": classes[names].str.strip().str.lower().map(_CLASSES).to_numpy()}),
        pd.DataFrame({"id": names, "group": names}),
    )


def _read_curve(path: Path) -> Curve:
    content = json.loads(path.read_bytes())
    detections = np.array(content["flux"], float)
    _, lower_ends, upper_ends = np.array(content["flux_error"], float).T
    limits = np.array(content["flux_upper_limits"], float).reshape(-1, 2)
    # A week with no limit has -1.
    limits = limits[limits[:, 1] > 0]
    times, fluxes = np.vstack([detections, limits]).T
    errors = np.r_[(upper_ends - lower_ends) / 2, np.full(len(limits), np.nan)]
    return Curve.of(times, fluxes, errors, np.arange(len(times)) >= len(detections))
