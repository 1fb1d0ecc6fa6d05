"""What one object's record says as a whole: where its colour-intensity track lies, and how it moves."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from kevbench.signal.arrays import FloatArray

_SMOOTHED_ROWS, _SMOOTHED_POINTS = 7, 5
_LONG_LAG = 16
_CONTINUUM_BINS = 33
_TINY = 1e-6


def track_features(record: FloatArray) -> dict[str, float]:
    """`record` has a row for the intensity and one for each colour, in order of time."""
    relative = _relative(record[0])
    step = _log_step(relative, 1)
    features = {"log_step": step, "step_growth": _log_step(relative, _LONG_LAG) - step}
    if len(record) > 1:
        # Faint days' colours are mostly background.
        bright = record[1:, relative >= np.quantile(relative, 2 / 3)]
        # Absorption hardens all colours alike, so their differences are closer to the source's own spectrum.
        colours = np.median(np.diff(bright, axis=0, prepend=0), axis=1)
        features |= {f"bright_colour{number}": value for number, value in enumerate(colours, 1)}
        features["log_colour_wander"] = np.log(uniform_filter1d(record[-1], _SMOOTHED_ROWS).std() + _TINY)
    return features


def track_points(record: FloatArray, count: int) -> FloatArray:
    """Rows of intensity, colours and their differences along the smoothed track, more where it is bright."""
    smooth = uniform_filter1d(record, _SMOOTHED_POINTS, axis=1)
    so_far = np.cumsum(record[0].clip(_TINY))
    places = np.searchsorted(so_far, so_far[-1] * (np.arange(count) + 0.5) / count)
    return np.asarray(np.vstack([smooth, np.diff(smooth[1:], axis=0)]).T[places])


def timing_features(intensity: FloatArray) -> dict[str, float]:
    """Slow power and the strongest period against the noise, and that noise, which grows with hardness."""
    relative = _relative(intensity)
    power = np.abs(fft.rfft(relative - relative.mean())) ** 2 + _TINY
    continuum = np.exp(uniform_filter1d(np.log(power), _CONTINUUM_BINS))
    white = power[len(power) // 2 :].mean()
    slow = {f"log_slow_{n}": np.log(power[1 : 2 + len(power) // n].mean() / white) for n in (8, 64, 512)}
    return slow | {
        "log_peak": np.log((power / continuum).max() / np.log(len(power) + 2)),
        "log_noise": np.log(np.mean(np.diff(relative) ** 2) * np.abs(intensity).mean() + _TINY),
    }


def _relative(intensity: FloatArray) -> FloatArray:
    return np.asarray(intensity / (np.abs(intensity).mean() or 1))


def _log_step(values: FloatArray, lag: int) -> float:
    lag = min(lag, len(values) - 1)
    return float(np.log(np.abs(values[lag:] - values[: len(values) - lag]).mean() + _TINY))
