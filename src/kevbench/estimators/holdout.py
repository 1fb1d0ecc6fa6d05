"""The part of its training samples that an estimator holds back, to stop or to calibrate on."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

Rows = NDArray[np.intp]


def validation_split(classes: Rows, groups: ArrayLike | None, parts: int, seed: int) -> tuple[Rows, Rows]:
    """The rows to fit and to hold back: about one of `parts` of the groups, but never all of a class.

    With nothing to spare, both are all the rows.
    """
    everything = np.arange(len(classes))
    units = everything if groups is None else np.asarray(groups)
    parts = min(parts, len(np.unique(units)), np.bincount(classes).max())
    if parts < 2:
        return everything, everything
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
        parts, shuffle=True, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rest, _ = next(splitter.split(classes, classes, groups))
    is_kept = np.isin(units, np.r_[units[rest], units[~np.isin(classes, classes[rest])]])
    return everything[is_kept], everything if is_kept.all() else everything[~is_kept]
