"""Finds the outbursts in a long light curve."""

import math
from typing import NamedTuple

import pandas as pd

_VOTING_DAYS = 9
# Longer than a source stays hidden by the Sun.
_LONGEST_GAP_DAYS = 120
_SHORTEST_QUIET_SPELL = 20
_FEWEST_DETECTIONS = 10


class Range(NamedTuple):
    start: int
    stop: int
    peak_flux: float


def outburst_ranges(days: pd.DataFrame, is_detected: pd.Series) -> list[Range]:
    """Stretches in which most observations are detections, parted by a quiet spell or a long gap."""
    days = days.sort_values("mjd", kind="stable")
    detected = is_detected[days.index]
    is_active = detected & (detected.rolling(_VOTING_DAYS, center=True, min_periods=1).mean() > 0.5)
    active = days.assign(quiet_so_far=(~is_active).cumsum())[is_active]
    is_first = (active["mjd"].diff() > _LONGEST_GAP_DAYS) | (
        active["quiet_so_far"].diff() >= _SHORTEST_QUIET_SPELL
    )
    return [
        Range(math.floor(part["mjd"].min()), math.floor(part["mjd"].max()) + 1, part["flux"].max())
        for _, part in active.groupby(is_first.cumsum())
        if len(part) >= _FEWEST_DETECTIONS
    ]
