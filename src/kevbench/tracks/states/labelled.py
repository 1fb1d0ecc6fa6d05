"""Real outbursts with labelled states: the builders of `states-maxi` and `states-outbursts`."""

from pathlib import Path

import pandas as pd

from kevbench.dataset import Dataset
from kevbench.dtypes import TEXT_DTYPE
from kevbench.specs.base import Settings
from kevbench.tracks.states.maxi import MAXI_COLUMNS, Band, maxi_detections, observations
from kevbench.tracks.states.outbursts import extended_features, features, outburst_dataset

# State, first MJD and the MJD at which it has ended. The tasks' cards credit each source.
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
    "MAXI J1631-479": (
        ("soft", 58495.4, 58502.4),
        ("hard", 58509.4, 58543.2),
        ("soft", 58560.1, 58628.6),
        ("intermediate", 58634.2, 58635.0),
        ("hard", 58642.1, 58664.8),
        ("soft", 58671.9, 58706.5),
    ),
    "H 1743-322 2010a": (
        ("hard-rise", 55194.0, 55200.0),
        ("intermediate-rise", 55200.0, 55204.0),
        ("soft", 55208.0, 55223.0),
        ("intermediate-decay", 55223.0, 55225.0),
    ),
    "H 1743-322 2010b": (
        ("hard-rise", 55410.0, 55420.3),
        ("intermediate-rise", 55421.0, 55425.2),
        ("soft", 55430.0, 55449.0),
        ("intermediate-decay", 55455.4, 55460.6),
    ),
    "GRO J1655-40": (
        ("hard-rise", 53422.9, 53435.0),
        ("intermediate-rise", 53439.0, 53441.0),
        ("soft", 53444.0, 53495.0),
        ("soft", 53545.0, 53627.0),
        ("intermediate-decay", 53628.0, 53632.0),
        ("hard-decay", 53638.0, 53655.0),
    ),
    "XTE J1550-564": (
        ("hard-rise", 51644.0, 51657.0),
        ("intermediate", 51662.0, 51675.0),
        ("hard-decay", 51683.0, 51715.0),
    ),
}
_WITHOUT_INTERMEDIATE_LABELS = ("Swift J1727.8-1613",)
_SECOND_COLOURS = ("soft_colour", "high_energy_colour", "high_energy_colour_err")
_PCA_COLUMNS = {
    "MJD_mid": "mjd",
    "PCA_crate_normalized(c/s/PCU)": "flux",
    "hard_color(8.6-18.0/5.0-8.6_keV)": "hardness",
    "err_hard_col": "hardness_err",
    "soft_color(3.6-5.0/2.2-3.6_keV)": "soft_colour",
    "PDS_integrated_rms_(0.1_10Hz)": "rms",
    "err_PDS_rms": "rms_err",
}
_LEAST_PCA_RATE = 2


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Build `states-maxi` from its downloaded files: five outbursts, with flux and one hardness."""
    outbursts = {
        name: _labelled(curve, name).drop(columns=list(_SECOND_COLOURS), errors="ignore")
        for name, curve in _five_maxi_curves(files).items()
    }
    return outburst_dataset(outbursts, settings, features, _WITHOUT_INTERMEDIATE_LABELS)


def build_outbursts(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Build `states-outbursts` from its downloaded files: ten outbursts, with all that was measured."""
    curves = _five_maxi_curves(files) | {
        "MAXI J1631-479": _standard_curve(files["j1631"]),
        "H 1743-322 2010a": _colours(files["h1743"]),
        "H 1743-322 2010b": _colours(files["h1743"]),
        "GRO J1655-40": _pca_table(files["j1655"]),
        "XTE J1550-564": _pca_table(files["j1550"]),
    }
    outbursts = {name: _labelled(curve, name) for name, curve in curves.items()}
    return outburst_dataset(outbursts, settings, extended_features, _WITHOUT_INTERMEDIATE_LABELS)


def _five_maxi_curves(files: dict[str, Path]) -> dict[str, pd.DataFrame]:
    return {
        "MAXI J1820+070": _standard_curve(files["j1820"]),
        "MAXI J1348-630": _standard_curve(files["j1348"]),
        "Swift J1727.8-1613": _two_bands(files["j1727_soft"], files["j1727_hard"]),
        "GX 339-4": _colours(files["gx339"]),
        "MAXI J1535-571": _standard_curve(files["j1535"]),
    }


def _read(path: Path, columns: tuple[str, ...]) -> pd.DataFrame:
    return pd.read_csv(path, sep=r"\s+", names=columns)


def _standard_curve(path: Path) -> pd.DataFrame:
    return maxi_detections(_read(path, MAXI_COLUMNS))


def _two_bands(soft_file: Path, hard_file: Path) -> pd.DataFrame:
    tables = [_read(path, ("start", "stop", "flux", "error")) for path in (soft_file, hard_file)]
    soft, hard = (Band(table["flux"], table["error"]) for table in tables)
    total = soft.plus(hard)
    return observations((tables[0]["start"] + tables[0]["stop"]) / 2, total, soft, hard)[soft.is_detected]


def _colours(path: Path) -> pd.DataFrame:
    table = _read(path, ("name", "type", "mjd", "flux", "soft_colour", "hardness"))
    return table[["mjd", "flux", "hardness", "soft_colour"]]


def _pca_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, na_values=[-99])[list(_PCA_COLUMNS)].rename(columns=_PCA_COLUMNS)
    return table[(table["flux"] > _LEAST_PCA_RATE) & (table["hardness"] > 0)]


def _labelled(curve: pd.DataFrame, outburst: str) -> pd.DataFrame:
    intervals = INTERVALS[outburst]
    days = curve[curve["mjd"].between(intervals[0][1], intervals[-1][2], inclusive="left")].sort_values("mjd")
    labels = pd.Series(index=days.index, dtype=TEXT_DTYPE)
    for state, start, stop in intervals:
        labels[days["mjd"].between(start, stop, inclusive="left")] = state
    return days.assign(label=labels)
