"""What table methods see of an observation. A method scales it within each outburst."""

import pandas as pd

from kevbench.specs.base import Settings

_ALL = ("mjd", "flux", "hardness", "photon_index", "disk_temperature", "qpo", "instrument")
FEATURE_SETS = {"all": _ALL, "no-mjd": _ALL[1:], "observables": _ALL[:3], "hid": _ALL[1:3]}


def features(observations: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    present = [name for name in FEATURE_SETS[str(settings["features"])] if name in observations]
    return pd.get_dummies(observations[present], dtype=float)
