"""Flattens the spectrum of one block of strain, by that block's own noise."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.signal import welch, windows

from kevbench.signal.arrays import Floats

Spectrum = NDArray[np.complexfloating]
EDGE_S = 2
"""What is spoilt at each end: a second by the taper, and one by the filter."""
_SEGMENT_S, _FILTER_S = 4, 2
_LINE_OVER_FLOOR, _FLOOR_HZ, _NOTCH_HZ = 10, 64, 1


def whiten(strain: Floats, rate: int, low_hz: float) -> tuple[Spectrum, Floats]:
    """The spectrum of strain with unit variance, and the filter's gain at each of its frequencies."""
    # In double precision, since squared strain underflows in single.
    centred = np.asarray(strain, float) - np.mean(strain, dtype=float)
    frequencies, density = welch(centred, rate, nperseg=_SEGMENT_S * rate, average="median")
    # So short a filter cannot make a narrow notch deep, so each line's is widened to what it can.
    lines = density * (density > _LINE_OVER_FLOOR * median_filter(density, _FLOOR_HZ * _SEGMENT_S + 1))
    density = np.maximum(density, maximum_filter1d(lines, 2 * _NOTCH_HZ * _SEGMENT_S + 1))
    # The seismic wall lies below the band, and would leak into it.
    is_passed = (frequencies > low_hz / 2) & (density > 0)
    response = fft.irfft(np.divide(1, np.sqrt(density * rate / 2), out=0 * density, where=is_passed))
    lags, short = np.arange(-_FILTER_S * rate // 2, _FILTER_S * rate // 2), np.zeros(len(centred))
    short[lags] = response[lags] * windows.hann(len(lags), sym=False)
    gain = fft.rfft(short).real
    return fft.rfft(centred * windows.tukey(len(centred), 2 * rate / len(centred))) * gain, gain
