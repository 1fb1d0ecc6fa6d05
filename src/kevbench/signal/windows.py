"""Light curves as unbroken stretches of equal bins, and sliding windows over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from kevbench.signal.arrays import Float32Array, FloatArray, IndexArray

BIN_TOLERANCE = 1e-3

_VALUES_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class Stretch:
    """A part of a light curve with equal bins and no gap."""

    start_s: float
    bin_s: float
    rates: FloatArray
    """One row an energy band."""

    @property
    def duration_s(self) -> float:
        """Its length in seconds."""
        return float(self.rates.shape[1] * self.bin_s)

    def rebinned(self, bin_s: float) -> "Stretch":
        """Conserves counts, but for a last part too short to fill a bin. A cut bin is shared out."""
        ratio = bin_s / self.bin_s
        if ratio < 1 - BIN_TOLERANCE:
            raise ValueError(
                f"its bins of {self.bin_s:g} s are coarser than the {bin_s:g} s that are needed."
            )
        if abs(ratio - round(ratio)) <= BIN_TOLERANCE:
            whole = round(ratio)
            bands, count = len(self.rates), self.rates.shape[1] // whole
            return Stretch(
                self.start_s, bin_s, self.rates[:, : count * whole].reshape(bands, count, whole).mean(axis=2)
            )
        old_edges = np.arange(self.rates.shape[1] + 1)
        edges = ratio * np.arange(int(old_edges[-1] / ratio + 1e-9) + 1)
        so_far = [np.interp(edges, old_edges, np.r_[0, np.cumsum(band)]) for band in self.rates]
        return Stretch(self.start_s, bin_s, np.diff(so_far) / ratio)


def stretches(starts: FloatArray, rates: FloatArray, bin_s: float) -> list[Stretch]:
    """Cuts a curve at each gap in its sorted bin starts, and at each bin without a rate."""
    is_known = np.isfinite(rates).all(axis=0)
    starts, rates = starts[is_known], rates[:, is_known]
    if not len(starts):
        return [Stretch(0, bin_s, rates)]
    firsts = np.flatnonzero(np.diff(starts, prepend=-np.inf) > 1.5 * bin_s)
    parts = np.split(rates, firsts[1:], axis=1)
    return [Stretch(float(starts[first]), bin_s, part) for first, part in zip(firsts, parts, strict=False)]


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of light curve, standing for an array of shape (windows, bands, length).

    Indexing copies no values. `numpy.asarray` gives the array.

    Parameters
    ----------
    series : array of shape (bands, bins)
        The values of all the windows, which may overlap.
    starts : array of int
        Each window's first bin in `series`.
    length : int
        The number of bins in a window.
    """

    series: Float32Array
    starts: IndexArray
    length: int

    @classmethod
    def of(cls, given: "Windows | ArrayLike") -> "Windows":
        """Return `given` as windows. It may be an array of shape (windows, [bands,] length)."""
        if isinstance(given, Windows):
            return given
        values = np.asarray(given, np.float32)
        values = values[:, None] if values.ndim == 2 else values
        if values.ndim != 3 or not np.isfinite(values).all():
            raise ValueError(
                f"Need finite values of shape (windows, [bands,] length), not {np.shape(given)}."
            )
        count, bands, length = values.shape
        return cls(values.transpose(1, 0, 2).reshape(bands, -1), length * np.arange(count), length)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Windows":
        return replace(self, starts=self.starts[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        every = sliding_window_view(self.series, self.length, axis=1).transpose(1, 0, 2)
        return np.asarray(every[self.starts], dtype)

    def copy(self) -> "Windows":
        """Values are only handed out as new arrays, so there is nothing to protect."""
        return self

    def isolated(self) -> "Windows":
        """The same windows on a series that holds only their own values, in order of first use."""
        order = np.argsort(self.starts)
        ordered = self.starts[order]
        firsts = np.flatnonzero(np.diff(ordered, prepend=-self.length) >= self.length)
        runs = sorted(np.split(order, firsts[1:]), key=lambda rows: rows.min()) if len(self) else []
        starts, pieces, filled = np.empty_like(self.starts), [self.series[:, :0]], 0
        for rows in runs:
            first, last = self.starts[rows[[0, -1]]]
            starts[rows] = self.starts[rows] - first + filled
            pieces.append(self.series[:, first : last + self.length])
            filled += pieces[-1].shape[1]
        return Windows(np.concatenate(pieces, axis=1), starts, self.length)

    def summed(self) -> "Windows":
        """With all bands added into one."""
        return replace(self, series=self.series.sum(axis=0, keepdims=True))

    def batches(self) -> Iterator[Float32Array]:
        """Yield the windows in order, as arrays of a few megabytes."""
        size = max(1, _VALUES_PER_BATCH // (self.length * len(self.series)))
        return (np.asarray(self[first : first + size]) for first in range(0, len(self), size))


def slide(stretches: Sequence[Stretch], length: int, stride: int) -> tuple[Windows, IndexArray, FloatArray]:
    """Windows that each lie within one stretch, with that stretch's number and the window's start time."""
    sizes = np.array([stretch.rates.shape[1] for stretch in stretches])
    offsets = [np.arange(0, size - length + 1, stride) for size in sizes]
    owners = np.repeat(np.arange(len(stretches)), [len(each) for each in offsets])
    times = np.concatenate([s.start_s + s.bin_s * each for s, each in zip(stretches, offsets, strict=True)])
    series = np.concatenate([stretch.rates for stretch in stretches], axis=1, dtype=np.float32)
    return (
        Windows(series, (np.cumsum(sizes) - sizes)[owners] + np.concatenate(offsets), length),
        owners,
        times,
    )
