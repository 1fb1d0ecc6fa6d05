"""What our own classifiers share: a base class, scaling, validation splits and calibration."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from kevbench.signal.arrays import FloatArray, IndexArray

_TEMPERATURES = (0.5, 2.0)


class ProbabilityClassifier(ClassifierMixin, BaseEstimator):
    """A subclass has `predict_proba`, and predicts the most probable class."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each sample of `X`."""
        # Asked first, so that an unfitted estimator says so.
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def centres_and_scales(table: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's mean and spread over its known values; 0 and 1 where it has none."""
    known = np.ma.masked_invalid(table)
    spreads = known.std(axis=0).filled(0)
    return known.mean(axis=0).filled(0), np.where(spreads > 0, spreads, 1)


def validation_splits(
    classes: IndexArray, groups: ArrayLike | None, parts: int, seed: int
) -> list[tuple[IndexArray, IndexArray]]:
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


def best_temperature(logits: FloatArray, classes: IndexArray) -> float:
    """The divisor of the logits that gives the lowest log loss."""

    def loss(temperature: float) -> float:
        return float(-log_softmax(logits / temperature, axis=1)[np.arange(len(classes)), classes].mean())

    return float(minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)
