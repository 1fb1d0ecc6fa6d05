"""Clusterers that learn nothing, to show what a score is worth."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin


class OneCluster(ClusterMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self.labels_ = np.zeros(np.shape(X)[0], int)
        return self


class TimeSlices(ClusterMixin, BaseEstimator):
    """Cuts the span of the column `mjd` into slices of equal duration."""

    def __init__(self, n_clusters: int = 7) -> None:
        self.n_clusters = n_clusters

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        self.labels_ = pd.cut(X["mjd"], self.n_clusters, labels=False).to_numpy()
        return self
