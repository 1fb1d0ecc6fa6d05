"""A user's list of light curves or event files as a task of windows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveFloat

from kevbench.dataset import Dataset, FileSamples
from kevbench.errors import error_context
from kevbench.io.astro.events import region_of
from kevbench.io.astro.light_curves import TextLayout
from kevbench.io.astro.series import Binning, Series, finest_bin_s, read_series
from kevbench.io.tables.file_lists import listed_files
from kevbench.specs.base import Settings
from kevbench.specs.task import OwnData, Setting
from kevbench.tracks.windowing import MIN_BINS, file_windows, windows_dataset
from kevbench.userdata.listing import listed, make_listing, read_rows

_USUAL_BIN_S, _USUAL_BINS = 1.0, 1024
_SERIES_SETTINGS: dict[str, dict[str, Any]] = {
    "bin_s": {"default": 0.0, "low": 1e-4, "help": "The width of a bin in seconds."},
    "window_s": {"default": 0.0, "low": 1e-3, "help": "The length of a window in seconds."},
    "stride_s": {"default": 0.0, "low": 1e-4, "help": "Seconds from the start of one window to the next."},
    "weight": {"default": "counts", "choices": ["counts", "energy"], "help": "What is summed from events."},
    "radius_arcsec": {
        "default": 0.0,
        "low": 0,
        "help": "Around each event file's target. 0 is the whole field.",
    },
    "rate_column": {"default": "", "help": "In a text curve: the rate's name, or its number from 1."},
    "time_unit": {"default": "", "choices": ["", "s", "d"], "help": "In a text curve, if it is unclear."},
    "file_bin_s": {"default": 0.0, "low": 0, "help": "The bin width of a text curve that has no times."},
}


def series_content(table: pd.DataFrame, path: Path, data: OwnData, given: Settings) -> dict[str, Any]:
    listing, known = (
        make_listing(table, data),
        {name: Setting(**facts) for name, facts in _SERIES_SETTINGS.items()},
    )
    values = {name: s.parse(name, given[name]) if name in given else s.default for name, s in known.items()}
    fitting = fitting_windows(list(listed_files(listing.table, path.parent)), values)
    by_object = (listing.about.groupby("group")["label"].nunique() == 1).all()
    return {
        "inputs": "windows",
        "builder": "kevbench.userdata.series:build",
        "reader": "kevbench.userdata.series:read",
        "features": "kevbench.tracks.variability.windowing:features",
        **({"scorer": "kevbench.evaluation.objects:ByObject"} if by_object else {}),
        "methods": ["logistic", "random-forest", "multi-scale"],
        "recommended": "multi-scale",
        "settings": {
            name: facts | {"default": fitting.get(name, facts["default"])}
            for name, facts in _SERIES_SETTINGS.items()
        },
    }


def build(settings: Settings, files: dict[str, Path], data: OwnData) -> Dataset:
    with error_context(files["data"]):
        table = read_rows(files["data"], data.label, data.group)
        rows = make_listing(table, data).table
        paths = pd.Series(listed_files(rows, files["data"].parent), rows.index)
    series = {row: _summed_series(path, settings) for row, path in paths.items()}
    window_s = float(settings["window_s"])
    long = {row: [s for s in each.stretches if s.duration_s >= window_s] for row, each in series.items()}
    short = [row for row in long if not long[row]]
    # Again, since a class may have lost most of its groups.
    with error_context(f"{files['data']}, without its {len(short)} files that are shorter than a window"):
        listing = make_listing(table.drop(index=short), data)
    notes = [
        *listing.notes,
        *sorted({n for each in series.values() for n in each.notes if not n[0].isdigit()}),
    ]
    if short:
        notes.append(
            f"Set aside {len(short)} files with no stretch as long as a window: "
            f"{listed([paths[row].name for row in short])}."
        )
    about = listing.about.assign(
        name=listing.about["id"].astype("str"), link_file=pd.Series(paths.factorize()[0], paths.index)
    )
    owners = [row for row in about.index for _ in long[row]]
    stretches = [stretch for row in about.index for stretch in long[row]]
    return replace(windows_dataset(stretches, about.loc[owners].drop(columns="id"), settings), notes=notes)


def read(
    path: Path,
    settings: Settings,
    *,
    stride_s: PositiveFloat | None = None,
    radius_arcsec: PositiveFloat | None = None,
    ra: FiniteFloat | None = None,
    dec: FiniteFloat | None = None,
) -> FileSamples:
    given = {"stride_s": stride_s, "radius_arcsec": radius_arcsec}
    settings = settings | {name: value for name, value in given.items() if value}
    samples = file_windows(_summed_series(path, settings, ra, dec), settings)
    return replace(samples, objects=[path.name] * len(samples.inputs))


def fitting_windows(paths: list[Path], settings: Settings) -> Settings:
    """The finest bins, from 1 s up, that all files allow, and a window that most hold twice."""
    finest, longest = [], []
    for path in paths:
        with error_context(path):
            finest.append(finest_bin_s(path, _layout(settings)))
    bin_s = float(settings.get("bin_s") or f"{max(_USUAL_BIN_S, *finest):.6g}")
    for path in paths:
        longest.append(
            max(
                (s.duration_s for s in _summed_series(path, settings | {"bin_s": bin_s}).stretches), default=0
            )
        )
    bins = np.quantile(longest, 0.1, method="higher") / bin_s / 2
    window_s = float(
        settings.get("window_s") or bin_s * np.clip(2 ** int(np.log2(max(bins, 1))), MIN_BINS, _USUAL_BINS)
    )
    return {"bin_s": bin_s, "window_s": window_s, "stride_s": window_s / 4}


def _layout(settings: Settings) -> TextLayout:
    unit = settings["time_unit"]
    return TextLayout(
        str(settings["rate_column"]) or None,
        "d" if unit == "d" else "s" if unit == "s" else None,
        float(settings["file_bin_s"]) or None,
    )


def _summed_series(
    path: Path, settings: Settings, ra: float | None = None, dec: float | None = None
) -> Series:
    weight = settings["weight"]
    region = region_of(float(settings["radius_arcsec"]), ra, dec)
    with error_context(path):
        series = read_series(
            path,
            Binning(float(settings["bin_s"]), "energy" if weight == "energy" else "counts", (), region),
            _layout(settings),
        )
    return replace(
        series, stretches=[replace(s, rates=s.rates.sum(axis=0, keepdims=True)) for s in series.stretches]
    )
