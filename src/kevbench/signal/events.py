"""Photon lists with their good-time intervals, and their binning into light curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray
from kevbench.signal.windows import BIN_TOLERANCE, Stretch

MAX_BINS = 100_000_000
Band = tuple[float, float]
"""From and below, in keV."""
ALL_ENERGIES: Band = (-np.inf, np.inf)
# With this many frames in a bin, one more or less changes its rate by 0.1%.
_MANY_FRAMES = 1000


@dataclass(frozen=True)
class Events:
    """A list of photons, and the times in which the detector was counting."""

    times: FloatArray
    """In seconds, in any order."""
    energies: Float32Array | None
    """In keV, and NaN where unknown."""
    good_times: FloatArray
    """Rows of start and stop, in order and without overlaps."""
    resolution_s: float = 0.0
    """The length of a frame: all events of one frame carry one time."""
    stamp_position: float = 0.5
    """Where in its frame that time lies, from 0 to 1."""

    def beats_with(self, bin_s: float) -> bool:
        """Return whether bins of this width would flicker, through holding unequal numbers of frames."""
        if self.resolution_s * _MANY_FRAMES < bin_s:
            return False
        # If no two events share a time, the times are spread already, or too sparse to show the frames.
        return len(np.unique(self.times)) < len(self.times)

    def dithered(self) -> "Events":
        """Return the events with each at a seeded random time in its frame, so counts stay Poissonian."""
        frame_s = self.resolution_s
        # Sorted, so that the result does not depend on the order of the file's rows.
        order = np.argsort(self.times) if self.energies is None else np.lexsort((self.energies, self.times))
        energies = None if self.energies is None else self.energies[order]
        frame_starts = self.times[order] - self.stamp_position * frame_s
        times = frame_starts + frame_s * np.random.default_rng(0).random(len(frame_starts))
        # A frame that straddles the edge of a good time may have been screened out whole. The part of it
        # that lies inside would then be a dip, so the edge moves to the nearest frame with events.
        frames = np.unique(frame_starts[np.isfinite(frame_starts)])
        starts, stops = self.good_times.T
        first = frames[np.searchsorted(frames, starts - frame_s, "right").clip(max=len(frames) - 1)]
        last = frames[(np.searchsorted(frames, stops) - 1).clip(0)] + frame_s
        slack_s = frame_s * BIN_TOLERANCE
        starts = np.where((slack_s < first - starts) & (first - starts < frame_s - slack_s), first, starts)
        stops = np.where((slack_s < stops - last) & (stops - last < frame_s - slack_s), last, stops)
        return replace(
            self, times=times, energies=energies, good_times=merged(np.column_stack([starts, stops]))
        )

    def binned(self, bin_s: float, by_energy: bool = False, bands: Sequence[Band] = ()) -> list[Stretch]:
        """Return counts or keV a second, one row a band.

        Bins start anew after each gap, and are all whole. A gap of up to half a bin is no break: its
        bins are corrected for the time that they lost.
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
        _accumulate(
            self.times, energies, by_energy, limits, self.good_times, owners, blocks, edges, bin_s, sums
        )
        found = []
        first_intervals = np.searchsorted(owners, np.arange(len(blocks) + 1))
        for block in np.flatnonzero(sizes):
            start = blocks[block, 0]
            rates = sums[:, edges[block] : edges[block + 1]]
            intervals = self.good_times[first_intervals[block] : first_intervals[block + 1]] - start
            if len(intervals) > 1:
                starts = bin_s * np.arange(sizes[block])
                rates /= good_seconds(intervals, starts, starts + bin_s).clip(bin_s * 1e-6)
            else:
                rates /= bin_s
            found.append(Stretch(float(start), bin_s, rates))
        return found


@njit(cache=True, nogil=True)
def _accumulate(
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
    """Return the intervals in order, without empty ones, joining those at most `across_s` apart."""
    kept = intervals[intervals[:, 1] > intervals[:, 0]]
    if not len(kept):
        return kept
    starts, stops = kept[np.argsort(kept[:, 0])].T
    reach = np.maximum.accumulate(stops)
    is_first = np.r_[True, starts[1:] > reach[:-1] + across_s]
    return np.column_stack([starts[is_first], reach[np.r_[is_first[1:], True]]])


def intersection(interval_lists: Sequence[FloatArray]) -> FloatArray:
    """Return the times that lie in every one of these lists of merged intervals."""
    gaps = [np.r_[-np.inf, intervals.ravel(), np.inf].reshape(-1, 2) for intervals in interval_lists]
    return merged(np.vstack(gaps)).ravel()[1:-1].reshape(-1, 2)


def good_seconds(intervals: FloatArray, starts: FloatArray, stops: FloatArray) -> FloatArray:
    """Return how much of each span from `starts` to `stops` lies in the merged intervals."""
    if not len(intervals):
        return np.zeros(len(starts))
    so_far = np.r_[0, np.cumsum(intervals[:, 1] - intervals[:, 0])].repeat(2)[1:-1]
    return np.asarray(
        np.interp(stops, intervals.ravel(), so_far) - np.interp(starts, intervals.ravel(), so_far)
    )


def count_inside(intervals: FloatArray, times: FloatArray) -> int:
    """Return how many of the times lie in the merged intervals, ends included."""
    starts, stops = intervals.T
    return int((np.searchsorted(starts, times, "right") > np.searchsorted(stops, times)).sum())
