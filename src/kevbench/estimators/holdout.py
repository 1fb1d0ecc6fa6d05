"""The part of its training samples that an estimator holds back, to stop or to calibrate on."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from kevbench.signal.arrays import Floats, Rows

_TEMPERATURES = (0.5, 2.0)


def validation_splits(
    classes: Rows, groups: ArrayLike | None, parts: int, seed: int
) -> list[tuple[Rows, Rows]]:
    """Pairs of rows to fit and to hold back: about one of `parts` of the groups, but never all of a class.

    With nothing to spare, there is one pair, and both are all the rows.
    """
    everything, splits = np.arange(len(classes)), []
    units = everything if groups is None else np.asarray(groups)
    parts = min(parts, len(np.unique(units)), np.bincount(classes).max())
    if parts > 1:
        splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for rest, _ in splitter(parts, shuffle=True, random_state=seed).split(classes, classes, groups):
                is_kept = np.isin(units, np.r_[units[rest], units[~np.isin(classes, classes[rest])]])
                if not is_kept.all():
                    splits.append((everything[is_kept], everything[~is_kept]))
    return splits or [(everything, everything)]


def best_temperature(logits: Floats, classes: Rows) -> float:
    """The divisor of the logits that gives the lowest log loss."""

    def loss(temperature: float) -> float:
        return float(-log_softmax(logits / temperature, axis=1)[np.arange(len(classes)), classes].mean())

    return float(minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)
