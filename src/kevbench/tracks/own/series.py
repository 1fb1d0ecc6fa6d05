"""A user's list of light curves or event files as a task of windows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveFloat

from kevbench.dataset import Dataset, FileSamples
from kevbench.errors import InputError, blaming
from kevbench.io.columns import required_column
from kevbench.io.events import region_of
from kevbench.io.light_curves import TextLayout
from kevbench.io.series import Binning, Series, finest_bin_s, read_series
from kevbench.signal.curves import Stretch
from kevbench.specs.base import Settings
from kevbench.specs.task import OwnData
from kevbench.tracks.own.listing import listed, make_listing, read_rows
from kevbench.tracks.windowing import MIN_BINS, file_windows, windows_dataset

PATH = "path"
_USUAL_BIN_S, _USUAL_BINS = 1.0, 1024


def build(settings: Settings, files: dict[str, Path], data: OwnData) -> Dataset:
    with blaming(files["data"]):
        listing = make_listing(read_rows(files["data"], data.label, data.group), data)
        paths = list(listed_files(listing.table, files["data"].parent))
    stretches: list[Stretch] = []
    owners: list[int] = []
    short, notes = [], dict.fromkeys(listing.notes)
    for row, path in enumerate(paths):
        series = _summed_series(path, settings)
        notes |= dict.fromkeys(note for note in series.notes if not note[0].isdigit())
        long = [each for each in series.stretches if each.duration_s >= float(settings["window_s"])]
        stretches += long
        owners += [row] * len(long)
        short += [] if long else [path.name]
    if short:
        notes[f"Set aside {len(short)} files with no stretch as long as a window: {listed(short)}."] = None
    about = listing.about.assign(
        name=listing.about["id"].astype("str"), link_file=pd.factorize(pd.Series(paths))[0]
    )
    dataset = windows_dataset(stretches, about.iloc[owners].drop(columns="id"), settings)
    return replace(dataset, notes=list(notes))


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


def listed_files(table: pd.DataFrame, folder: Path) -> Iterator[Path]:
    for place, cell in required_column(table, PATH).astype("str").fillna("").items():
        path = (folder / Path(cell.strip().replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"'{cell}' in {table.index.name} {place} is no file. Paths start from {folder}.")
        yield path


def fitting_windows(paths: list[Path], settings: Settings) -> Settings:
    """The finest bins, from 1 s up, that all files allow, and a window that most hold twice."""
    finest, longest = [], []
    for path in paths:
        with blaming(path):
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
    with blaming(path):
        series = read_series(
            path,
            Binning(float(settings["bin_s"]), "energy" if weight == "energy" else "counts", (), region),
            _layout(settings),
        )
    return replace(
        series, stretches=[replace(s, rates=s.rates.sum(axis=0, keepdims=True)) for s in series.stretches]
    )
