"""Light curves as unbroken stretches of equal bins."""

from dataclasses import dataclass

import numpy as np

from kevbench.signal.arrays import Floats

BIN_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Stretch:
    start_s: float
    bin_s: float
    rates: Floats
    """One row an energy band."""

    @property
    def duration_s(self) -> float:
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


def stretches(starts: Floats, rates: Floats, bin_s: float) -> list[Stretch]:
    """Cuts a curve at each gap in its sorted bin starts, and at each bin without a rate."""
    is_known = np.isfinite(rates).all(axis=0)
    starts, rates = starts[is_known], rates[:, is_known]
    if not len(starts):
        return [Stretch(0, bin_s, rates)]
    firsts = np.flatnonzero(np.diff(starts, prepend=-np.inf) > 1.5 * bin_s)
    parts = np.split(rates, firsts[1:], axis=1)
    return [Stretch(float(starts[first]), bin_s, part) for first, part in zip(firsts, parts, strict=False)]
