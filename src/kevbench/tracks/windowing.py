"""Cuts stretches of light curve into the windows that a task's settings ask for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset, FileSamples
from kevbench.errors import InputError, TooShortError
from kevbench.io.astro.series import Series
from kevbench.signal.windows import Stretch, Windows, slide
from kevbench.specs.base import Settings

MIN_BINS = 16
MAX_BINS = 65_536
MAX_WINDOWS = 2_000_000


def cut(stretches: Sequence[Stretch], settings: Settings) -> tuple[Windows, pd.DataFrame]:
    """Return the windows, and a table of each one's `stretch`, `t_start` and `t_stop`."""
    bin_s, window_s, stride_s = (float(settings[name]) for name in ("bin_s", "window_s", "stride_s"))
    length = round(window_s / bin_s)
    stride = max(1, round(stride_s / bin_s))
    if not MIN_BINS <= length <= MAX_BINS:
        raise InputError(f"window_s / bin_s must be from {MIN_BINS} to {MAX_BINS:,} bins, not {length}.")
    if sum(stretch.duration_s for stretch in stretches) / (stride * bin_s) > MAX_WINDOWS:
        raise InputError(f"that would be over {MAX_WINDOWS:,} windows. Raise stride_s.")
    try:
        rebinned = [stretch.rebinned(bin_s) for stretch in stretches]
    except ValueError as error:
        raise InputError(str(error)) from None
    if all(stretch.rates.shape[1] < length for stretch in rebinned):
        longest = max((stretch.duration_s for stretch in stretches), default=0)
        raise TooShortError(
            f"its longest unbroken stretch, {longest:g} s, is shorter than a window of {window_s:g} s."
        )
    if any((np.abs(stretch.rates) > np.finfo(np.float32).max).any() for stretch in rebinned):
        raise InputError("its rates are too large for single precision. Give them in a larger unit.")
    windows, owners, starts = slide(rebinned, length, stride)
    return windows, pd.DataFrame({"stretch": owners, "t_start": starts, "t_stop": starts + length * bin_s})


def windows_dataset(stretches: Sequence[Stretch], about: pd.DataFrame, settings: Settings) -> Dataset:
    """Return a task's windows. `about` has each stretch's `name`, `label` and `group`, and maybe `fold`."""
    try:
        windows, places = cut(stretches, settings)
    except InputError as error:
        raise InputError(f"The task's data does not fit these settings: {error}") from None
    samples = about.iloc[places["stretch"]].reset_index(drop=True)
    samples["id"] = samples.pop("name") + " " + places["t_start"].map("{:.3f}".format)
    return Dataset(windows, samples[["label"]], samples.drop(columns="label"))


def file_windows(series: Series, settings: Settings) -> FileSamples:
    """Return the windows of a user's file, each with its `t_start`, `t_stop` and, if known, `mjd`."""
    windows, places = cut(series.stretches, settings)
    table = places[["t_start", "t_stop"]].round(6)
    if series.mjd_of_zero is not None:
        table["mjd"] = series.mjd_of_zero + (table["t_start"] + table["t_stop"]) / 2 / 86400
    notes = list(series.notes)
    used = set(places["stretch"])
    if short := [stretch.duration_s for number, stretch in enumerate(series.stretches) if number not in used]:
        notes.append(f"Gave no class to {sum(short):g} s in stretches that are shorter than a window.")
    return FileSamples(windows, table, notes=notes)
