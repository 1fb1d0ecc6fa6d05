"""Fixed convolution kernels at many dilations, pooled by how often they fire, as in MiniRocket."""

from itertools import combinations

import numba
import numpy as np
from numpy.typing import NDArray

from kevbench.signal.arrays import Float32Array
from kevbench.signal.windows import Windows

# Nine taps of -1, three of which are raised to 2.
_RAISED = np.array(list(combinations(range(9), 3)))
_MOST_DILATIONS = 8
_THRESHOLDS = 4
_EXAMPLES = 128


def draw_thresholds(windows: Windows, seed: int) -> Float32Array:
    """Return, for each dilation and kernel, a few of its outputs on these `windows`, drawn with `seed`."""
    random = np.random.default_rng(seed)
    dilations = _dilations(windows)
    curves = _relative(np.asarray(windows[random.integers(len(windows), size=_EXAMPLES)]))
    thresholds = np.empty((len(dilations), len(_RAISED), _THRESHOLDS), np.float32)
    for place, dilation in enumerate(dilations):
        taps = np.hstack([_taps(curve, dilation) for curve in curves])
        for kernel, raised in enumerate(_RAISED):
            chosen = taps[:, random.integers(taps.shape[1], size=_THRESHOLDS)]
            thresholds[place, kernel] = 3 * chosen[raised].sum(axis=0) - chosen.sum(axis=0)
    return thresholds


def kernel_features(windows: Windows, thresholds: Float32Array) -> Float32Array:
    """Return a row for each of the `windows`: how often each kernel exceeds each of its `thresholds`.

    The bands are summed and divided by their mean, so the row describes shape and not brightness.
    """
    dilations = _dilations(windows)
    parts = [_firing_rates(_relative(batch), dilations, _RAISED, thresholds) for batch in windows.batches()]
    return np.concatenate(parts).reshape(len(windows), -1)


def _dilations(windows: Windows) -> NDArray[np.int64]:
    return np.unique(np.geomspace(1, max(1, (windows.length - 1) // 16), _MOST_DILATIONS).astype(np.int64))


def _relative(batch: Float32Array) -> Float32Array:
    total = batch.sum(axis=1)
    return np.ascontiguousarray(total / (np.abs(total.mean(axis=1, keepdims=True)) + 1e-9) - 1, np.float32)


@numba.njit("(f4[::1], i8)", cache=True)
def _taps(curve: Float32Array, dilation: int) -> Float32Array:
    """The curve as each tap sees it, smoothed over the dilation so that wide kernels are not fed noise."""
    # Numba takes seconds longer to compile an assignment to a slice than a loop.
    sums, running = np.zeros(len(curve) + 1), np.float32(0)
    for j in range(len(curve)):
        running += curve[j]
        sums[j + 1] = running
    # Smoothed values a fraction of the dilation apart are nearly equal, so most can be skipped.
    places = range(0, len(sums) - 9 * dilation, max(1, dilation // 2))
    taps = np.empty((9, len(places)), np.float32)
    for tap in range(9):
        for j, place in enumerate(places):
            start = place + tap * dilation
            taps[tap, j] = (sums[start + dilation] - sums[start]) / dilation
    return taps


@numba.njit("(f4[:, ::1], i8[::1], i8[:, ::1], f4[:, :, ::1])", cache=True, fastmath=True)
def _firing_rates(
    curves: Float32Array, dilations: NDArray[np.int64], raised: NDArray[np.int64], thresholds: Float32Array
) -> Float32Array:
    rates = np.empty((len(curves), *thresholds.shape), np.float32)
    for row in range(len(curves)):
        for place in range(len(dilations)):
            taps = _taps(curves[row], dilations[place])
            base = taps.sum(axis=0)
            outputs = np.empty_like(base)
            for kernel in range(len(raised)):
                first, second, third = (
                    taps[raised[kernel, 0]],
                    taps[raised[kernel, 1]],
                    taps[raised[kernel, 2]],
                )
                for j in range(len(outputs)):
                    outputs[j] = np.float32(3) * (first[j] + second[j] + third[j]) - base[j]
                for level in range(thresholds.shape[2]):
                    threshold, fired = thresholds[place, kernel, level], 0
                    for j in range(len(outputs)):
                        fired += outputs[j] > threshold
                    rates[row, place, kernel, level] = fired / len(outputs)
    return rates
