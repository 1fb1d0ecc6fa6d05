"""What the rivals for light curves share: windows as plain arrays, whatever their unit."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kevbench.estimators.base import ProbabilityClassifier
from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray
from kevbench.signal.windows import Windows


class SeriesClassifier(ProbabilityClassifier, ABC):
    """Hands a subclass arrays of shape (windows, bands, length), with typical values near 1.

    scikit-learn's trees would take fluxes of 1e-13 for a constant. All values are therefore divided by one
    power of two, which rounds none of them.
    """

    def fit(self, X: Windows | ArrayLike, y: ArrayLike) -> Self:
        """Learn from the windows `X` and their classes `y`, and return the classifier."""
        values = np.asarray(Windows.of(X))
        magnitudes = np.abs(values[values != 0])
        self.unit_ = 2.0 ** round(np.log2(np.median(magnitudes))) if len(magnitudes) else 1.0
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._fit(values / self.unit_, codes)
        return self

    def predict_proba(self, X: Windows | ArrayLike) -> FloatArray:
        """Return the probability of each class for each of the windows `X`."""
        check_is_fitted(self)
        return np.concatenate([self._predict_proba(batch / self.unit_) for batch in Windows.of(X).batches()])

    @abstractmethod
    def _fit(self, values: Float32Array, codes: IndexArray) -> None: ...

    @abstractmethod
    def _predict_proba(self, values: Float32Array) -> FloatArray: ...
