"""Windows of light curve in mCrab, and what table methods see of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.curve_features import window_features
from kevbench.signal.windows import Stretch, Windows
from kevbench.specs.base import Settings
from kevbench.tracks.windowing import windows_dataset


def mcrab_dataset(stretches: Sequence[Stretch], about: pd.DataFrame, settings: Settings) -> Dataset:
    """Return the data set of `windows_dataset`, with counts a second turned into mCrab."""
    dataset = windows_dataset(stretches, about, settings)
    windows = cast("Windows", dataset.inputs)
    in_mcrab = windows.series * np.float32(1000 / float(settings["crab_rate"]))
    return replace(dataset, inputs=replace(windows, series=in_mcrab))


def features(windows: Windows, settings: Settings) -> pd.DataFrame:
    """Return the statistics of the summed bands, so that a model can be used on a curve of one band."""
    return window_features(windows.summed())
