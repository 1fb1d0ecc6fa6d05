"""Statistics of light-curve windows on every time scale that they hold."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft

from kevbench.signal.arrays import Float32Array
from kevbench.signal.windows import Windows

Named = Iterator[tuple[str, NDArray[np.floating]]]
_PERCENTILES = (5, 25, 50, 75, 95)
_FEWEST_BINS = 16
_STRONGEST = 3
_TINY = 1e-9


def brightness_quantiles(windows: Windows) -> pd.DataFrame:
    """Return a row of quantiles of the summed rate for each of the `windows`."""
    quantiles = [np.percentile(batch.sum(axis=1), _PERCENTILES, axis=1).T for batch in windows.batches()]
    return pd.DataFrame(np.concatenate(quantiles), columns=[f"q{share}" for share in _PERCENTILES])


def window_features(windows: Windows) -> pd.DataFrame:
    """Brightness, shape and power of the summed bands and, with several, the last one's share as hardness."""
    tables = []
    for batch in windows.batches():
        total = batch.sum(axis=1)
        level = np.abs(total.mean(axis=1, keepdims=True)) + _TINY
        named = {"mean": level[:, 0], **dict(_shapes(total / level)), **dict(_power(total / level))}
        if batch.shape[1] > 1:
            named |= dict(_hardness(batch[:, -1], total, level))
        tables.append(pd.DataFrame(named))
    return brightness_quantiles(windows).join(pd.concat(tables, ignore_index=True))


def fourier_features(windows: Windows) -> pd.DataFrame:
    """Of the first band over its mean: power by half-octave, and the strongest coefficients."""
    tables = []
    for batch in windows.batches():
        relative = batch[:, 0] / (np.abs(batch[:, 0].mean(axis=1, keepdims=True)) + _TINY)
        amplitudes = np.abs(fft.rfft(relative - 1, norm="forward")[:, 1:])
        named = dict(_power(relative))
        for rank in range(1, _STRONGEST + 1):
            rows, places = np.arange(len(batch)), amplitudes.argmax(axis=1)
            named |= {f"amplitude_{rank}": 2 * amplitudes[rows, places], f"cycles_{rank}": places + 1.0}
            amplitudes[rows, places] = 0
        tables.append(pd.DataFrame(named))
    return pd.concat(tables, ignore_index=True)


def _shapes(relative: Float32Array) -> Named:
    """On bins of 1, 4, 16, ...: how wide, lopsided and spiky the curve is, and how it rises and falls."""
    scale = 1
    while relative.shape[1] >= _FEWEST_BINS or scale == 1:
        for name, values in (("level", relative - 1), ("step", np.diff(relative))):
            spread = values.std(axis=1) + _TINY
            unit = values / spread[:, None]
            squares = unit * unit
            yield f"{name}_log_spread_{scale}", np.log(spread)
            yield f"{name}_skew_{scale}", (squares * unit).mean(axis=1)
            yield f"{name}_log_kurtosis_{scale}", np.log((squares * squares).mean(axis=1) + _TINY)
        for lag in (1, 2, 3):
            lagged = (relative[:, lag:] - 1) * (relative[:, :-lag] - 1)
            yield f"correlation_{lag}_{scale}", lagged.mean(axis=1) / (relative.var(axis=1) + _TINY)
        for share, values in zip(
            (2, 25, 50, 75, 98), np.percentile(relative, (2, 25, 50, 75, 98), axis=1), strict=True
        ):
            yield f"relative_q{share}_{scale}", values
        relative = relative[:, : relative.shape[1] // 4 * 4].reshape(len(relative), -1, 4).mean(axis=2)
        scale *= 4


def _power(relative: Float32Array) -> Named:
    """The mean power in half-octaves of frequency, numbered in cycles a window, and the strongest period."""
    power = np.abs(fft.rfft(relative - 1)[:, 1:]) ** 2 / relative.shape[1] + _TINY**2
    edges = np.unique(np.round(2 ** np.arange(0, np.log2(power.shape[1]), 0.5)).astype(int)) - 1
    bands = np.add.reduceat(power, edges, axis=1) / np.diff(edges, append=power.shape[1])
    for edge, values in zip(edges, bands.T, strict=True):
        yield f"log_power_{edge + 1}", np.log(values)
        yield f"log_power_share_{edge + 1}", np.log(values / power.mean(axis=1))
    shares = power / power.sum(axis=1, keepdims=True)
    yield "peak_log_frequency", np.log(shares.argmax(axis=1) + 1.0)
    yield "peak_share", shares.max(axis=1)
    yield "spectral_entropy", -(shares * np.log(shares)).sum(axis=1)


def _hardness(hard: Float32Array, total: Float32Array, level: Float32Array) -> Named:
    share = hard.mean(axis=1, keepdims=True) / level
    excess, change = (hard - share * total) / level, total / level - 1
    yield "hardness", share[:, 0]
    # Counting noise is not shared between bands, so their covariance is the source's own variance.
    steps = np.diff(hard / level), np.diff((total - hard) / level)
    yield (
        "band_coherence",
        (steps[0] * steps[1]).mean(axis=1) / (steps[0].std(axis=1) * steps[1].std(axis=1) + _TINY),
    )
    yield "hardness_slope", (excess * change).mean(axis=1) / (change.var(axis=1) + _TINY)
    lag = (excess[:, 1:] * change[:, :-1] - excess[:, :-1] * change[:, 1:]).mean(axis=1)
    yield "hardness_lag", lag / (change.var(axis=1) + _TINY)
