"""Cuts stretches of light curve into the windows that a task's settings ask for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.errors import InputError
from kevbench.signal.curve_features import window_features
from kevbench.signal.curves import Stretch
from kevbench.signal.windows import Windows, slide
from kevbench.specs.base import Settings

MIN_BINS, MAX_BINS = 16, 65_536
MAX_WINDOWS = 2_000_000


def cut(stretches: Sequence[Stretch], settings: Settings) -> tuple[Windows, pd.DataFrame]:
    """Windows in mCrab, and for each its `stretch`, `t_start` and `t_stop`."""
    bin_s, window_s, stride_s = (float(settings[name]) for name in ("bin_s", "window_s", "stride_s"))
    length, stride = round(window_s / bin_s), max(1, round(stride_s / bin_s))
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
        raise InputError(
            f"its longest unbroken stretch, {longest:g} s, is shorter than a window of {window_s:g} s."
        )
    windows, owners, starts = slide(rebinned, length, stride)
    in_mcrab = replace(windows, series=windows.series * np.float32(1000 / float(settings["crab_rate"])))
    return in_mcrab, pd.DataFrame({"stretch": owners, "t_start": starts, "t_stop": starts + length * bin_s})


def windows_dataset(stretches: Sequence[Stretch], about: pd.DataFrame, settings: Settings) -> Dataset:
    """`about` has each stretch's `name`, `label` and `group`, and maybe its `fold`."""
    try:
        windows, places = cut(stretches, settings)
    except InputError as error:
        raise InputError(f"The task's data does not fit these settings: {error}") from None
    samples = about.iloc[places["stretch"]].reset_index(drop=True)
    samples["id"] = samples.pop("name") + " " + places["t_start"].map("{:.3f}".format)
    return Dataset(windows, samples[["label"]], samples.drop(columns="label"))


def features(windows: Windows, settings: Settings) -> pd.DataFrame:
    """Of the summed bands, so that a model can be used on a curve of one band."""
    return window_features(windows.summed())
