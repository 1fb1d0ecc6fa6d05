"""Clusterers that learn nothing, to show what a score is worth."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin


class OneCluster(ClusterMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self.labels_ = np.zeros(np.shape(X)[0], int)
        return self
