"""The controls of the tasks whose light curves are unevenly sampled."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier

from kevbench.signal.arrays import FloatArray
from kevbench.signal.curves import Curve, Curves


class CurveSummaryForest(ClassifierMixin, BaseEstimator):
    """A random forest on each curve's median brightness, blind to the times of its points.

    Parameters
    ----------
    count_points : bool
        Whether the forest also gets the number of points.
    min_samples_leaf : int
        The fewest curves in a leaf. On so few features, smaller leaves would only fit noise.
    random_state : int, optional
        The forest's seed.
    """

    def __init__(
        self, count_points: bool = False, min_samples_leaf: int = 5, random_state: int | None = None
    ) -> None:
        self.count_points = count_points
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def fit(self, X: Curves, y: ArrayLike) -> Self:
        """Fit the forest.

        Parameters
        ----------
        X : Curves
            The training curves.
        y : array
            Their classes.

        Returns
        -------
        self
        """
        self.forest_ = RandomForestClassifier(
            min_samples_leaf=self.min_samples_leaf, class_weight="balanced", random_state=self.random_state
        )
        self.classes_ = self.forest_.fit(self._summaries(X), y).classes_
        return self

    def predict_proba(self, X: Curves) -> FloatArray:
        """Give each curve's probabilities.

        Parameters
        ----------
        X : Curves
            The curves to classify.

        Returns
        -------
        array of shape (curves, classes)
        """
        return np.asarray(self.forest_.predict_proba(self._summaries(X)))

    def _summaries(self, curves: Curves) -> FloatArray:
        medians = [_median_level(curve) for curve in curves]
        return np.column_stack([medians, curves.sizes] if self.count_points else [medians])


def _median_level(curve: Curve) -> float:
    """Of the detections, or of the limits if there is nothing else."""
    levels = curve.levels()[0]
    return float(np.median(levels if curve.is_limit.all() else levels[~curve.is_limit]))
