"""Photon lists with their good-time intervals, and their binning into light curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray
from kevbench.signal.windows import BIN_TOLERANCE, Stretch

MAX_BINS = 100_000_000
Band = tuple[float, float]
"""From and below, in keV."""
ALL_ENERGIES: Band = (-np.inf, np.inf)


@dataclass(frozen=True)
class Events:
    times: FloatArray
    """In seconds, in any order."""
    energies: Float32Array | None
    """In keV, and NaN where unknown."""
    good_times: FloatArray
    resolution_s: float = 0.0

    def binned(self, bin_s: float, by_energy: bool = False, bands: Sequence[Band] = ()) -> list[Stretch]:
        """Counts or keV a second, one row a band. Bins start anew after each gap, and are all whole.

        A gap of up to half a bin is no break: its bins are corrected for the time that they lost.
        """
        if bin_s < self.resolution_s * (1 - BIN_TOLERANCE):
            raise ValueError(
                f"its times come in steps of {self.resolution_s:g} s, coarser than the bins of {bin_s:g} s."
            )
        if (by_energy or bands) and self.energies is None:
            raise ValueError("its events have no energies.")
        blocks = merged(self.good_times, bin_s / 2)
        # Mission times of 1e9 s are rounded to 1e-7 s, which must not cost a last bin.
        sizes = np.floor((blocks[:, 1] - blocks[:, 0]) / bin_s + 1e-4)
        limits = np.array(bands or [ALL_ENERGIES], np.float32)
        if sizes.sum() * len(limits) > MAX_BINS:
            raise ValueError(
                f"bins of {bin_s:g} s would be {sizes.sum() * len(limits):.2g} values, over the limit of "
                f"{MAX_BINS:,}. Use wider bins."
            )
        edges = np.r_[0, np.cumsum(sizes)].astype(np.intp)
        owners = np.searchsorted(blocks[:, 0], self.good_times[:, 0], "right") - 1
        sums = np.zeros((len(limits), edges[-1]))
        energies = self.energies if (by_energy or bands) and self.energies is not None else np.empty(0, "f4")
        _add(self.times, energies, by_energy, limits, self.good_times, owners, blocks, edges, bin_s, sums)
        found, is_broken = [], np.bincount(owners, minlength=len(blocks)) > 1
        for block in np.flatnonzero(sizes):
            start, rates = blocks[block, 0], sums[:, edges[block] : edges[block + 1]]
            if is_broken[block]:
                starts = bin_s * np.arange(sizes[block])
                intervals = self.good_times[owners == block] - start
                rates /= good_seconds(intervals, starts, starts + bin_s).clip(bin_s * 1e-6)
            else:
                rates /= bin_s
            found.append(Stretch(float(start), bin_s, rates))
        return found


@njit(cache=True, nogil=True)
def _add(
    times: FloatArray,
    energies: Float32Array,
    by_energy: bool,
    bands: Float32Array,
    good: FloatArray,
    owners: IndexArray,
    blocks: FloatArray,
    edges: IndexArray,
    bin_s: float,
    sums: FloatArray,
) -> None:
    starts = good[:, 0].copy()
    start, stop, zero, first, size = np.inf, -np.inf, 0.0, 0, 0
    for event, time in enumerate(times):
        # Events are nearly always in order, so the last interval is tried first.
        if not start <= time <= stop:
            interval = np.searchsorted(starts, time, "right") - 1
            if interval < 0 or not time <= good[interval, 1]:
                continue
            block = owners[interval]
            start, stop, zero = good[interval, 0], good[interval, 1], blocks[block, 0]
            first, size = edges[block], edges[block + 1] - edges[block]
        place = int((time - zero) / bin_s)
        if place >= size:
            # As in a histogram, the last bin holds its upper edge.
            if size == 0 or time - zero > size * bin_s:
                continue
            place = size - 1
        if len(energies) == 0:
            sums[0, first + place] += 1
            continue
        for band in range(len(bands)):
            if bands[band, 0] <= energies[event] < bands[band, 1]:
                sums[band, first + place] += energies[event] if by_energy else 1


def merged(intervals: FloatArray, across_s: float = 0.0) -> FloatArray:
    """In order, with those that overlap or lie that close joined, and empty ones dropped."""
    kept = intervals[intervals[:, 1] > intervals[:, 0]]
    if not len(kept):
        return kept
    starts, stops = kept[np.argsort(kept[:, 0])].T
    reach = np.maximum.accumulate(stops)
    is_first = np.r_[True, starts[1:] > reach[:-1] + across_s]
    return np.column_stack([starts[is_first], reach[np.r_[is_first[1:], True]]])


def good_seconds(intervals: FloatArray, starts: FloatArray, stops: FloatArray) -> FloatArray:
    """How much of each span lies in the merged intervals."""
    if not len(intervals):
        return np.zeros(len(starts))
    so_far = np.r_[0, np.cumsum(intervals[:, 1] - intervals[:, 0])].repeat(2)[1:-1]
    return np.asarray(
        np.interp(stops, intervals.ravel(), so_far) - np.interp(starts, intervals.ravel(), so_far)
    )


def count_inside(intervals: FloatArray, times: FloatArray) -> int:
    """How many of the times lie in the merged intervals, ends included."""
    starts, stops = intervals.T
    return int((np.searchsorted(starts, times, "right") > np.searchsorted(stops, times)).sum())
