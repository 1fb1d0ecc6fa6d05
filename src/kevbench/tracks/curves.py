"""What every task of unevenly sampled light curves shares."""

import pandas as pd

from kevbench.signal.curves import Curves
from kevbench.signal.uneven_features import uneven_features
from kevbench.specs.base import Settings


def features(curves: Curves, settings: Settings) -> pd.DataFrame:
    """Return the table that methods see unless they take curves or windows."""
    return uneven_features(curves)
