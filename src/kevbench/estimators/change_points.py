"""An outburst cut into contiguous segments by the change-point library `ruptures`."""

from typing import Self

import numpy as np
import pandas as pd
import ruptures
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClusterMixin

from kevbench.signal.arrays import FloatArray

_SIGNALS = {
    "hardness": ["hardness"],
    "hid": ["hardness", "flux"],
    "all": [
        "hardness",
        "flux",
        "soft_colour",
        "high_energy_colour",
        "rms",
        "photon_index",
        "disk_temperature",
    ],
}
_MOST_ROWS_FOR_BANDWIDTH = 1000


class ChangePoints(ClusterMixin, BaseEstimator):
    """Cut a series into the best contiguous segments with `ruptures.KernelCPD`. Each is one cluster.

    Parameters
    ----------
    n_segments : int or None
        How many segments to make. With None, PELT chooses under the penalty.
    signal : {"hardness", "hid", "all"}
        What is segmented: the hardness; that and the log of the flux; or these and every colour, rms and
        spectral parameter present. Each is standardised, and its gaps are interpolated.
    kernel : {"linear", "rbf"}
        The linear kernel finds changes of the mean, and the Gaussian one any change of distribution.
    min_size : int
        The fewest observations in a segment. It is lowered if the segments would not fit.
    penalty : float
        The cost of a change if `n_segments` is None, in units of the log of the number of observations.

    Attributes
    ----------
    labels_ : ndarray of int
        The segment of each observation, numbered in order of time.
    """

    def __init__(
        self,
        n_segments: int | None = None,
        signal: str = "hardness",
        kernel: str = "linear",
        min_size: int = 2,
        penalty: float = 1.0,
    ) -> None:
        self.n_segments = n_segments
        self.signal = signal
        self.kernel = kernel
        self.min_size = min_size
        self.penalty = penalty

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        """Segment one outburst.

        Parameters
        ----------
        X : DataFrame
            One row an observation, in any order, with `mjd`, a positive `flux` and `hardness`.
        y : None
            Ignored.

        Returns
        -------
        ChangePoints
            This estimator, fitted.
        """
        if self.signal not in _SIGNALS:
            raise ValueError(f"signal must be one of {', '.join(_SIGNALS)}, not '{self.signal}'.")
        order = np.argsort(X["mjd"].to_numpy(), kind="stable")
        table = X.assign(flux=np.log(X["flux"])).iloc[order].filter(items=_SIGNALS[self.signal])
        table = table.loc[:, table.nunique() > 1].interpolate(limit_direction="both")
        signal = np.ascontiguousarray((table - table.mean()) / table.std(), float)
        ends = [len(X)] if self.n_segments == 1 or table.empty else self._segment_ends(signal)
        self.labels_ = np.searchsorted(ends, np.argsort(order), "right")
        return self

    def _segment_ends(self, signal: FloatArray) -> list[int]:
        parameters = None
        if self.kernel == "rbf":
            # The library's own rule for the bandwidth, on a sample: on every pair its memory is quadratic.
            sample = signal[:: 1 + len(signal) // _MOST_ROWS_FOR_BANDWIDTH]
            parameters = {"gamma": 1 / (np.median(pdist(sample, "sqeuclidean")) or 1.0)}
        min_size = min(self.min_size, len(signal) // (self.n_segments or 2))
        search = ruptures.KernelCPD(self.kernel, min_size, params=parameters).fit(signal)
        if self.n_segments is None:
            return list(search.predict(pen=self.penalty * np.log(len(signal))))
        return list(search.predict(n_bkps=self.n_segments - 1))
