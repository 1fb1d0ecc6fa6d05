"""Good-time intervals: rows of start and stop."""

import numpy as np

from kevbench.signal.arrays import Floats


def merged(intervals: Floats, across_s: float = 0.0) -> Floats:
    """In order, with those that overlap or lie that close joined, and empty ones dropped."""
    kept = intervals[intervals[:, 1] > intervals[:, 0]]
    if not len(kept):
        return kept
    starts, stops = kept[np.argsort(kept[:, 0])].T
    reach = np.maximum.accumulate(stops)
    is_first = np.r_[True, starts[1:] > reach[:-1] + across_s]
    return np.column_stack([starts[is_first], reach[np.r_[is_first[1:], True]]])


def good_seconds(intervals: Floats, starts: Floats, stops: Floats) -> Floats:
    """How much of each span lies in the merged intervals."""
    if not len(intervals):
        return np.zeros(len(starts))
    so_far = np.r_[0, np.cumsum(intervals[:, 1] - intervals[:, 0])].repeat(2)[1:-1]
    return np.asarray(
        np.interp(stops, intervals.ravel(), so_far) - np.interp(starts, intervals.ravel(), so_far)
    )


def count_inside(intervals: Floats, times: Floats) -> int:
    """How many of the times lie in the merged intervals, ends included."""
    starts, stops = intervals.T
    return int((np.searchsorted(starts, times, "right") > np.searchsorted(stops, times)).sum())
