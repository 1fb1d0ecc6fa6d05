"""Unevenly sampled light curves of any length, and how they are brought to equal bins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kevbench.signal.arrays import BoolArray, FloatArray, IndexArray
from kevbench.signal.windows import Windows

RESAMPLED_LENGTH = 128
RESAMPLED_BANDS = ("level", "observed", "limits", "time")

_FAINT_QUANTILE = 0.1
# A curve with no errors is treated as if its faint points were detected at this many sigma.
_ASSUMED_SIGNIFICANCE = 5.0


@dataclass(frozen=True, eq=False)
class Curve:
    """One light curve of at least one point, in order of time. Make it with `Curve.of`.

    Attributes
    ----------
    times : array of float
        In seconds. A time may be repeated.
    values : array of float
        A rate or a flux in any unit, or else its upper limit. It may be negative.
    errors : array of float
        One sigma, or NaN where it is not known, as for every limit.
    is_limit : array of bool
        Which values are upper limits.
    """

    times: FloatArray
    values: FloatArray
    errors: FloatArray
    is_limit: BoolArray

    @classmethod
    def of(
        cls, times: ArrayLike, values: ArrayLike, errors: ArrayLike = np.nan, is_limit: ArrayLike = False
    ) -> "Curve":
        """Make a curve from points in any order.

        Parameters
        ----------
        times, values : array of float
            Points that lack either are left out.
        errors : array of float, optional
            An error that is not a positive number counts as unknown.
        is_limit : array of bool, optional
            Which values are upper limits.

        Returns
        -------
        Curve
        """
        times, values, errors = np.broadcast_arrays(*(np.asarray(a, float) for a in (times, values, errors)))
        is_limit = np.broadcast_to(np.asarray(is_limit, bool), times.shape)
        usable = np.flatnonzero(np.isfinite(times) & np.isfinite(values))
        if times.ndim != 1 or not len(usable):
            raise ValueError("A light curve needs at least one point that has both a time and a value.")
        errors = np.where(np.isfinite(errors) & (errors > 0) & ~is_limit, errors, np.nan)
        order = usable[np.lexsort([each[usable] for each in (is_limit, errors, values, times)])]
        return cls(times[order], values[order], errors[order], is_limit[order])

    def __len__(self) -> int:
        return len(self.times)

    def levels(self) -> tuple[FloatArray, FloatArray]:
        """Put the values on a logarithmic scale that also holds zero and negative values.

        Returns
        -------
        levels : array of float
            log10 of each value that is well above the curve's smaller errors, and linear below them, as in
            asinh magnitudes (Lupton et al. 1999). An upper limit counts as half of its value. A change of
            unit only adds a constant.
        errors : array of float
            The errors of the levels, or NaN.
        """
        estimates = np.where(self.is_limit, self.values / 2, self.values)
        known_errors = self.errors[np.isfinite(self.errors)]
        scales = known_errors if len(known_errors) else abs(estimates[estimates != 0]) / _ASSUMED_SIGNIFICANCE
        softening = np.quantile(scales, _FAINT_QUANTILE) if len(scales) else 1.0
        scaled = estimates / (2 * softening)
        levels = np.log10(softening) + np.arcsinh(scaled) / np.log(10)
        return levels, self.errors / (2 * softening * np.hypot(1, scaled) * np.log(10))


@dataclass(frozen=True, eq=False)
class Curves:
    """Light curves laid end to end. Make them with `Curves.of`.

    `curves[3]` and iteration give each `Curve`. A slice, a mask or an array of rows gives new `Curves` that
    hold nothing of the others.

    Attributes
    ----------
    times, values, errors, is_limit : array
        The points of all curves, as in `Curve`.
    sizes : array of int
        The number of points in each curve.
    since_trigger : bool
        Whether the times count from an event such as a burst. Time is then taken logarithmically. Otherwise
        only differences of time count.
    """

    times: FloatArray
    values: FloatArray
    errors: FloatArray
    is_limit: BoolArray
    sizes: IndexArray
    since_trigger: bool = False

    @classmethod
    def of(cls, curves: Iterable[Curve], since_trigger: bool = False) -> "Curves":
        """Gather curves.

        Parameters
        ----------
        curves : iterable of Curve
            At least one.
        since_trigger : bool, optional
            Whether the times count from an event. They must then be positive.

        Returns
        -------
        Curves
        """
        curves = list(curves)
        times = np.concatenate([curve.times for curve in curves])
        if since_trigger and times.min() <= 0:
            raise ValueError(f"Times since a trigger must be positive, but one is {times.min():g}.")
        return cls(
            times,
            np.concatenate([curve.values for curve in curves]),
            np.concatenate([curve.errors for curve in curves]),
            np.concatenate([curve.is_limit for curve in curves]),
            np.array([len(curve) for curve in curves], np.intp),
            since_trigger,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Curve]:
        for stop, size in zip(np.cumsum(self.sizes), self.sizes, strict=True):
            points = slice(stop - size, stop)
            yield Curve(self.times[points], self.values[points], self.errors[points], self.is_limit[points])

    @overload
    def __getitem__(self, rows: int) -> Curve: ...

    @overload
    def __getitem__(self, rows: slice | NDArray[Any]) -> "Curves": ...

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> "Curve | Curves":
        if isinstance(rows, int | np.integer):
            return next(iter(self[np.array([rows])]))
        sizes = self.sizes[rows].copy()
        shifts = np.cumsum(self.sizes)[rows] - np.cumsum(sizes)
        points = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        columns = (self.times[points], self.values[points], self.errors[points], self.is_limit[points])
        return Curves(*columns, sizes, self.since_trigger)

    def copy(self) -> "Curves":
        """Return the same curves in new arrays."""
        return self[:]

    def resampled(self, length: int = RESAMPLED_LENGTH) -> Windows:
        """Cut each curve into equal bins from its first point to its last.

        The bins are equal in the logarithm of time if `since_trigger`, and otherwise in time. No curve
        affects another's bins, so a single file is treated as it would have been in training.

        Parameters
        ----------
        length : int, optional
            The number of bins.

        Returns
        -------
        Windows
            Of shape (curves, 4, length). The bands, which are not to be added together, are:

            - level: the mean of `Curve.levels` in the bin, interpolated across empty bins;
            - observed: 1 if the bin holds a point, and otherwise 0;
            - limits: the share of its points that are upper limits;
            - time: log10 of the seconds from the trigger, or else from the first point, to its middle.
        """
        bands = [_resampled(curve, self.since_trigger, length) for curve in self]
        return Windows.of(np.reshape(bands, (len(self), len(RESAMPLED_BANDS), length)))


def time_fractions(times: FloatArray, since_trigger: bool) -> FloatArray:
    """Return how far each of the sorted `times` lies from the first, 0, to the last, 1."""
    elapsed = np.log(times / times[0]) if since_trigger else times - times[0]
    return np.asarray(elapsed / (elapsed[-1] or 1))


def _resampled(curve: Curve, since_trigger: bool, length: int) -> FloatArray:
    bins = np.minimum((time_fractions(curve.times, since_trigger) * length).astype(int), length - 1)
    counts = np.bincount(bins, minlength=length)
    filled = np.flatnonzero(counts)
    means = np.bincount(bins, curve.levels()[0])[filled] / counts[filled]
    level = np.interp(np.arange(length), filled, means)
    limits = np.bincount(bins, curve.is_limit, length) / np.maximum(counts, 1)
    middles = (np.arange(length) + 0.5) / length
    first, last = curve.times[[0, -1]]
    seconds = first * (last / first) ** middles if since_trigger else ((last - first) or 1) * middles
    return np.stack([level, counts > 0, limits, np.log10(seconds)])
