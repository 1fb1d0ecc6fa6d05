"""Kernel K-means."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.kernel_approximation import Nystroem
from sklearn.utils.validation import validate_data

_MOST_LANDMARKS = 400


class KernelKMeans(ClusterMixin, BaseEstimator):
    """K-means in the feature space of the kernel exp(-gamma d^2).

    It is exact up to 400 samples. Beyond that, Nystroem's approximation keeps time and memory linear.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    gamma : float
        The kernel's inverse squared width.
    n_init : int
        How many starts to take the best of.
    random_state : int, optional
        Seeds everything that is drawn at random.
    """

    def __init__(
        self, n_clusters: int = 8, gamma: float = 1.0, n_init: int = 10, random_state: int | None = None
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the samples `X` into `labels_`, and return the estimator. `y` is ignored."""
        points = validate_data(self, X)
        landmarks = min(len(points), _MOST_LANDMARKS)
        mapped = Nystroem(
            gamma=self.gamma, n_components=landmarks, random_state=self.random_state
        ).fit_transform(points)
        self.labels_ = KMeans(
            self.n_clusters, n_init=self.n_init, random_state=self.random_state
        ).fit_predict(mapped)
        return self
