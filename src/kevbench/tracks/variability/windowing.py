"""Windows of light curve in mCrab, and what table methods see of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.curve_features import window_features
from kevbench.signal.windows import Stretch, Windows
from kevbench.specs.base import Settings
from kevbench.tracks.windowing import windows_dataset


def in_mcrab(windows: Windows, crab_rate: float) -> Windows:
    return replace(windows, series=windows.series * np.float32(1000 / crab_rate))


def mcrab_dataset(stretches: Sequence[Stretch], about: pd.DataFrame, settings: Settings) -> Dataset:
    dataset = windows_dataset(stretches, about, settings)
    return replace(dataset, inputs=in_mcrab(Windows.of(dataset.inputs), float(settings["crab_rate"])))


def features(windows: Windows, settings: Settings) -> pd.DataFrame:
    """Of the summed bands, so that a model can be used on a curve of one band."""
    return window_features(windows.summed())
