"""Flux and hardness from an all-sky monitor's bands, and five labelled outbursts seen by MAXI."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.specs.base import Settings
from kevbench.tracks.states.outbursts import outburst_dataset

DETECTION_SIGMA = 3
MAXI_COLUMNS = ("mjd", "2-20", "2-20 err", "2-4", "2-4 err", "4-10", "4-10 err", "10-20", "10-20 err")

# State, first MJD and the MJD at which it has ended. The task's card credits each source.
INTERVALS = {
    "MAXI J1820+070": (
        ("hard-rise", 58189.08, 58297.48),
        ("intermediate-rise", 58305.67, 58310.30),
        ("soft", 58310.93, 58378.90),
        ("intermediate-decay", 58383.15, 58392.59),
        ("hard-decay", 58393.24, 58420.00),
    ),
    "MAXI J1348-630": (
        ("hard-rise", 58509.49, 58515.79),
        ("intermediate-rise", 58517.67, 58521.34),
        ("soft", 58523.00, 58568.03),
        ("intermediate-decay", 58574.06, 58582.06),
        ("soft", 58583.12, 58593.08),
        ("intermediate-decay", 58597.04, 58602.15),
        ("hard-decay", 58606.46, 58620.00),
    ),
    "Swift J1727.8-1613": (
        ("hard-rise", 60180.00, 60222.00),
        ("soft", 60222.00, 60385.00),
        ("hard-decay", 60385.00, 60464.00),
    ),
    "GX 339-4": (
        ("hard-rise", 55208.00, 55296.25),
        ("intermediate-rise", 55296.25, 55306.11),
        ("soft", 55306.11, 55318.44),
        ("soft", 55348.00, 55559.00),
        ("intermediate-decay", 55559.00, 55581.00),
    ),
    "MAXI J1535-571": (
        ("hard-rise", 57998.00, 58006.00),
        ("intermediate-rise", 58006.00, 58074.00),
        ("soft", 58074.00, 58224.00),
    ),
}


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


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    curves = {
        "MAXI J1820+070": maxi_detections(_read(files["j1820"], MAXI_COLUMNS)),
        "MAXI J1348-630": maxi_detections(_read(files["j1348"], MAXI_COLUMNS)),
        "Swift J1727.8-1613": _two_bands(files["j1727_soft"], files["j1727_hard"]),
        "GX 339-4": _colours(files["gx339"]),
        "MAXI J1535-571": maxi_detections(_read(files["j1535"], MAXI_COLUMNS)),
    }
    return outburst_dataset(
        {name: _labelled(curves[name], name) for name in INTERVALS}, settings, ["Swift J1727.8-1613"]
    )


def _read(path: Path, columns: tuple[str, ...]) -> pd.DataFrame:
    return pd.read_csv(path, sep=r"\s+", names=columns)


def _two_bands(soft_file: Path, hard_file: Path) -> pd.DataFrame:
    tables = [_read(path, ("start", "stop", "flux", "error")) for path in (soft_file, hard_file)]
    soft, hard = (Band(table["flux"], table["error"]) for table in tables)
    total = soft.plus(hard)
    return observations((tables[0]["start"] + tables[0]["stop"]) / 2, total, soft, hard)[soft.is_detected]


def _colours(path: Path) -> pd.DataFrame:
    return _read(path, ("name", "type", "mjd", "flux", "soft_colour", "hardness"))[
        ["mjd", "flux", "hardness"]
    ]


def _labelled(curve: pd.DataFrame, outburst: str) -> pd.DataFrame:
    intervals = INTERVALS[outburst]
    days = curve[curve["mjd"].between(intervals[0][1], intervals[-1][2], inclusive="left")].sort_values("mjd")
    labels = pd.Series(index=days.index, dtype="str")
    for state, start, stop in intervals:
        labels[days["mjd"].between(start, stop, inclusive="left")] = state
    return days.assign(label=labels)
