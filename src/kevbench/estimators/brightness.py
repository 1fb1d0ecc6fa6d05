"""The control of the variability track."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier

from kevbench.signal.arrays import FloatArray
from kevbench.signal.curve_features import brightness_quantiles
from kevbench.signal.windows import Windows


class BrightnessForest(ClassifierMixin, BaseEstimator):
    """Extra trees on five quantiles of each window's brightness, blind to the order of the bins.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    random_state : int, optional
        Seeds everything that is drawn at random.
    """

    def __init__(self, n_estimators: int = 100, random_state: int | None = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Windows | ArrayLike, y: ArrayLike) -> Self:
        """Fit to the samples `X` and their classes `y`, and return the estimator."""
        self.forest_ = ExtraTreesClassifier(self.n_estimators, random_state=self.random_state)
        self.classes_ = self.forest_.fit(brightness_quantiles(Windows.of(X)), y).classes_
        return self

    def predict_proba(self, X: Windows | ArrayLike) -> FloatArray:
        """Return the probability of each of `classes_` for each sample of `X`."""
        return np.asarray(self.forest_.predict_proba(brightness_quantiles(Windows.of(X))))
