"""Ten statistics of every sliding window, without ever holding more than one window."""

import numpy as np
import pandas as pd
from numba import njit

from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray
from kevbench.signal.windows import Windows

NAMES = ("mean", "min", "q25", "median", "q75", "max", "std", "variation", "skewness", "kurtosis")


def window_statistics(windows: Windows, band: int = 0) -> pd.DataFrame:
    """Return the statistics in `NAMES` of one `band` of each of `windows`.

    They are defined as NumPy and SciPy define them by default. A ratio with nothing to divide by is 0.
    """
    series = np.ascontiguousarray(windows.series[band])
    order = np.argsort(windows.starts, kind="stable")
    starts = windows.starts[order]
    table = np.empty((len(windows), len(NAMES)))
    # Beyond this step, sorting afresh is cheaper than exchanging values one by one.
    firsts = np.flatnonzero(np.diff(starts, prepend=-windows.length) > windows.length // 8)
    for first, last in zip(firsts, np.r_[firsts[1:], len(starts)], strict=False):
        ordered = np.sort(series[starts[first] : starts[first] + windows.length])
        _slide(series, starts[first:last], ordered, order[first:last], table)
    return pd.DataFrame(table, columns=NAMES, copy=False)


@njit(cache=True, nogil=True)
def _slide(
    series: Float32Array, starts: IndexArray, ordered: Float32Array, rows: IndexArray, table: FloatArray
) -> None:
    """Fill `rows` of `table` for overlapping windows, keeping the current one's values `ordered`."""
    length = len(ordered)
    at = starts[0]
    for window, start in enumerate(starts):
        for leaving in range(at, start):
            _exchange(ordered, series[leaving], series[leaving + length])
        at = start
        row = table[rows[window]]
        for quarter in range(5):
            place = quarter * (length - 1) / 4
            low, high = float(ordered[int(place)]), float(ordered[min(int(place) + 1, length - 1)])
            row[1 + quarter] = low + (high - low) * (place - int(place))
        mean, second, third, fourth = _moments(ordered)
        varies = ordered[0] < ordered[-1]
        row[0] = mean
        row[6] = np.sqrt(second) if varies else 0.0
        row[7] = row[6] / mean if mean else 0.0
        row[8] = third / row[6] ** 3 if varies else 0.0
        row[9] = fourth / second**2 - 3 if varies else 0.0


@njit(cache=True, inline="always")
def _rank(ordered: Float32Array, value: float) -> int:
    """How many values are smaller. This search has no branch to mispredict."""
    low, size = 0, len(ordered)
    while size > 1:
        half = size >> 1
        low += half * (ordered[low + half - 1] < value)
        size -= half
    return int(low + (ordered[low] < value))


@njit(cache=True, inline="always")
def _exchange(ordered: Float32Array, old: float, new: float) -> None:
    gap, place = _rank(ordered, old), _rank(ordered, new)
    # Unsigned indices spare the check for negative ones, so these loops become block moves.
    if place > gap:
        for index in range(gap, place - 1):
            ordered[np.uint64(index)] = ordered[np.uint64(index + 1)]
        ordered[place - 1] = new
    else:
        for index in range(gap, place, -1):
            ordered[np.uint64(index)] = ordered[np.uint64(index - 1)]
        ordered[place] = new


@njit(cache=True, fastmath={"reassoc", "contract"})
def _moments(values: Float32Array) -> tuple[float, float, float, float]:
    """Taken afresh in each window: running sums would keep the rounding of a flare that has passed."""
    total = second = third = fourth = 0.0
    for index in range(len(values)):
        total += np.float64(values[index])
    mean = total / len(values)
    for index in range(len(values)):
        offset = np.float64(values[index]) - mean
        square = offset * offset
        second += square
        third += square * offset
        fourth += square * square
    return mean, second / len(values), third / len(values), fourth / len(values)
