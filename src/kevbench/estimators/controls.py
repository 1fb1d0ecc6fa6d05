"""Clusterers that learn nothing, to show what a score is worth."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin


class OneCluster(ClusterMixin, BaseEstimator):
    """Puts every sample in one cluster."""

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the samples `X` into `labels_`, and return the estimator. `y` is ignored."""
        self.labels_ = np.zeros(np.shape(X)[0], int)
        return self


class TimeSlices(ClusterMixin, BaseEstimator):
    """Cuts the span of the column `mjd` into slices of equal duration.

    Parameters
    ----------
    n_clusters : int
        The number of slices.
    """

    def __init__(self, n_clusters: int = 7) -> None:
        self.n_clusters = n_clusters

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        """Cluster the samples `X` into `labels_`, and return the estimator. `y` is ignored."""
        self.labels_ = pd.cut(X["mjd"], self.n_clusters, labels=False).to_numpy()
        return self
