"""Swift/XRT light curves of gamma-ray bursts."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.curves import Curve, Curves
from kevbench.specs.base import Settings
from kevbench.tracks.curves import Training, reader

_MODES = ("WT_incbad", "PC_incbad")
_SHAPES = {"No breaks": "no-breaks", "One-break": "one-break", "Canonical": "canonical", "Oddball": "oddball"}
# The catalogue has this burst again, with the same curve, as GRB 081211B.
_SECOND_NAME = "GRB 081211"
_FEWEST_POINTS = 3
_LONGEST_SHORT_T90_S = 2.0
_T90_FIELD = 8
_TRAINING = Training(
    since_trigger=True, time_scales_s=(50, 1e6), rate_exponent=0, rate_decades=4, rate_unit="count/s"
)

read = reader(lambda settings: _TRAINING)


def build(settings: Settings, files: Mapping[str, Path]) -> Dataset:
    """Return each burst's curve, with the label that the setting `target` names."""
    table = pd.read_csv(files["bursts"], sep=";", index_col="GRB")
    # A repeated name has one row without a type. Two rows are of sources that are not bursts.
    table = table[table["lc type"].isin(_SHAPES) & table.index.str.startswith("GRB ")].drop(_SECOND_NAME)
    if settings["target"] == "shape":
        labels = table["lc type"].map(_SHAPES)
    elif settings["target"] == "flares":
        labels = table["Flares"].eq("[]").map({True: "no-flares", False: "flares"})
    else:
        labels = _duration_classes(files["durations"], table.index)
    curves = {name: _read_curve(files["curves"], name) for name in sorted(labels.index)}
    kept = {name: curve for name, curve in curves.items() if curve and len(curve) >= _FEWEST_POINTS}
    return Dataset(
        Curves.of(kept.values(), since_trigger=True),
        pd.DataFrame({"label": labels[list(kept)].to_numpy()}),
        pd.DataFrame({"id": list(kept), "group": list(kept)}),
        [f"Left out {len(curves) - len(kept)} bursts with fewer than {_FEWEST_POINTS} points."],
    )


def _duration_classes(path: Path, names: pd.Index) -> pd.Series:
    """`short` or `long`, for those of the bursts that have a T90 in the Swift/BAT catalogue."""
    rows = [line.split("|") for line in path.read_text().splitlines() if line.startswith("GRB")]
    t90 = pd.to_numeric(pd.Series({row[0].strip(): row[_T90_FIELD].strip() for row in rows}), errors="coerce")
    t90 = t90.reindex(names.str.replace(" ", "")).set_axis(names).dropna()
    return t90.lt(_LONGEST_SHORT_T90_S).map({True: "short", False: "long"})


def _read_curve(folder: Path, name: str) -> Curve | None:
    """The points of both of the XRT's modes, or None if the burst has no file."""
    paths = [folder / mode / f"{name}.json" for mode in _MODES]
    modes = [json.loads(path.read_bytes()) for path in paths if path.is_file()]
    if not modes:
        return None
    times, rates, above, below = (
        np.array([value for mode in modes for value in mode[column].values()], float)
        for column in ("Time", "Rate", "RatePos", "RateNeg")
    )
    return Curve.of(times, rates, (above - below) / 2)
