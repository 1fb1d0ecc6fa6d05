"""What our own classifiers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from kevbench.signal.arrays import Floats


class ProbabilityClassifier(ClassifierMixin, BaseEstimator):
    """A subclass has `predict_proba`, and predicts the most probable class."""

    def predict(self, X: Any) -> NDArray[Any]:
        # Asked first, so that an unfitted estimator says so.
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def centres_and_scales(table: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and spread over its known values; 0 and 1 where it has none."""
    known = np.ma.masked_invalid(table)
    spreads = known.std(axis=0).filled(0)
    return known.mean(axis=0).filled(0), np.where(spreads > 0, spreads, 1)
