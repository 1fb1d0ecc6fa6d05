"""What table methods see of an observation. A method scales it within each outburst."""

import pandas as pd

from kevbench.specs.base import Settings

_NUMBERS = ("mjd", "flux", "hardness", "photon_index", "disk_temperature")
_CATEGORIES = ("qpo", "instrument")


def features(observations: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    present = [name for name in (*_NUMBERS, *_CATEGORIES) if name in observations]
    return pd.get_dummies(observations[present], dtype=float)
