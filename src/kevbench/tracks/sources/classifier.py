"""The recommended classifier of X-ray sources."""

import numpy as np
import pandas as pd

from kevbench.estimators.ensemble import PooledEnsemble
from kevbench.signal.arrays import FloatArray
from kevbench.tracks.sources.features import physical_features


class SourceEnsemble(PooledEnsemble):
    """The pooled ensemble on physical features. X is a DataFrame of the catalogue's columns.

    Saved models depend on those features and their order: to change them, add a class.
    """

    def _table(self, X: pd.DataFrame) -> FloatArray:
        return np.asarray(physical_features(X), float)
