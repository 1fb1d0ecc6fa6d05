"""Features of unevenly sampled light curves: their sampling, brightness, scatter and shape."""

import numpy as np
import pandas as pd
from scipy.fft import next_fast_len, rfft

from kevbench.signal.arrays import FloatArray
from kevbench.signal.curves import Curve, Curves, time_fractions

_QUANTILES = (0, 5, 25, 75, 95, 100)
_MOST_BREAKS = 3
_BREAK_PLACES = 24
_MOST_FITTED_POINTS = 256
_LAG_BINS = 256
_LAGS = (1, 4, 16, 64)
_FEWEST_CYCLES = 3
_MOST_CYCLES = 4096
_BINS_PER_CYCLE = 8
_OVERSAMPLING = 4
# In dex. It keeps one very precise point from ruling a fit.
_ERROR_FLOOR = 0.01
_ERROR_OF_A_LIMIT = 0.3


def uneven_features(curves: Curves) -> pd.DataFrame:
    """Describe each curve by itself, in finite numbers. docs/uneven-curves.md lists them.

    Parameters
    ----------
    curves : Curves
        Of any length, from one point up.

    Returns
    -------
    DataFrame
        One row a curve. Only `median_level` depends on the unit of the values.
    """
    return pd.DataFrame([_features(curve, curves.since_trigger) for curve in curves], dtype=float)


def _features(curve: Curve, since_trigger: bool) -> dict[str, float]:
    places = time_fractions(curve.times, since_trigger)
    levels, errors = curve.levels()
    median = float(np.median(levels))
    # Rounding keeps the last digits, which change with the unit, from deciding between equal fits.
    levels = np.round(levels - median, 10)
    errors = np.round(_completed_errors(curve, levels, errors), 10)
    # Slopes are then decay indices after a trigger, and otherwise the change over the whole curve.
    span = float(np.log10(curve.times[-1] / curve.times[0])) if since_trigger else 1.0
    return {
        **_sampling(curve, places, since_trigger),
        "median_level": median,
        **_distribution(curve, levels, errors),
        **_changes(places, levels, errors),
        **_broken_lines(*_thinned(places, levels, errors), span or 1.0),
        **({} if since_trigger else _strongest_period(curve, places, levels, errors)),
    }


def _completed_errors(curve: Curve, levels: FloatArray, errors: FloatArray) -> FloatArray:
    """Unknown errors become the curve's typical one or, if it has none, its scatter from point to point."""
    is_known = np.isfinite(errors)
    typical = np.median(errors[is_known]) if is_known.any() else _median(abs(np.diff(levels)))
    errors = np.where(is_known, errors, typical)
    return np.hypot(errors, np.where(curve.is_limit, _ERROR_OF_A_LIMIT, _ERROR_FLOOR))


def _sampling(curve: Curve, places: FloatArray, since_trigger: bool) -> dict[str, float]:
    gaps = np.diff(places)
    features = {
        "log_points": np.log10(len(curve)),
        "limit_share": curve.is_limit.mean(),
        "log_duration": np.log10(curve.times[-1] - curve.times[0] or 1),
        "median_gap": _median(gaps),
        "longest_gap": gaps.max(initial=0),
        "median_place": np.median(places),
    }
    if since_trigger:
        features["log_start"] = np.log10(curve.times[0])
        features["decades"] = np.log10(curve.times[-1] / curve.times[0])
    return features


def _distribution(curve: Curve, levels: FloatArray, errors: FloatArray) -> dict[str, float]:
    quantiles = np.percentile(levels, _QUANTILES)
    deviations = levels - levels.mean()
    spread = np.hypot(levels.std(), _ERROR_FLOOR)
    residuals = (levels - np.average(levels, weights=errors**-2)) / errors
    detected = ~curve.is_limit
    return {
        **{f"level_q{percent}": value for percent, value in zip(_QUANTILES, quantiles, strict=True)},
        "first_level": levels[0],
        "last_level": levels[-1],
        "detection_level": _median(levels[detected]),
        "limit_level": _median(levels[curve.is_limit]),
        "median_error": _median(errors[detected]),
        "excess_scatter": _excess_scatter(levels[detected], errors[detected]),
        "skewness": np.mean((deviations / spread) ** 3),
        "log_chi2_constant": np.log10(1 + np.mean(residuals**2)),
    }


def _excess_scatter(levels: FloatArray, errors: FloatArray) -> float:
    return float(np.sqrt(max(levels.var() - np.mean(errors**2), 0))) if len(levels) else 0.0


def _changes(places: FloatArray, levels: FloatArray, errors: FloatArray) -> dict[str, float]:
    """Rises and falls beyond the errors, and a structure function at shares of the curve's span."""
    rises = levels - errors - np.minimum.accumulate(levels + errors)
    falls = np.maximum.accumulate(levels - errors) - levels - errors
    steps = np.diff(levels) / np.hypot(errors[1:], errors[:-1])
    even = np.interp(np.linspace(0, 1, _LAG_BINS), places, levels)
    return {
        "largest_rise": rises.max(),
        "largest_rise_sigma": np.arcsinh((rises / errors).max()),
        "rise_place": places[rises.argmax()],
        "risen_share": np.mean(rises > errors),
        "largest_fall": falls.max(),
        "log_chi2_steps": np.log10(1 + np.sum(steps**2) / len(levels)),
        "von_neumann": np.sum(np.diff(levels) ** 2) / len(levels) / (levels.var() + _ERROR_FLOOR**2),
        **{f"change_over_{lag}": np.std(even[lag:] - even[:-lag]) for lag in _LAGS},
    }


def _strongest_period(
    curve: Curve, places: FloatArray, levels: FloatArray, errors: FloatArray
) -> dict[str, float]:
    """The peak of a weighted periodogram, and the share of the variance that a sine of that period has."""
    gaps = np.diff(np.unique(places))
    # Uneven sampling reaches as far as the Nyquist frequency of its closer points.
    most_cycles = round(min(0.5 / np.quantile(gaps, 0.1), _MOST_CYCLES)) if len(gaps) else 0
    if most_cycles <= _FEWEST_CYCLES:
        return {"period_power": 0.0, "log_period": 0.0}
    weights = 1 / (errors**2 + levels.var())
    weights /= weights.sum()
    deviations = levels - weights @ levels
    # Moving each point to the nearest of these fine bins lets an FFT do the sums.
    bins = next_fast_len(_BINS_PER_CYCLE * most_cycles)
    gridded = np.bincount(np.rint(places * bins).astype(int), weights * deviations)
    first = _OVERSAMPLING * _FEWEST_CYCLES
    amplitudes = rfft(gridded, _OVERSAMPLING * bins)[first : _OVERSAMPLING * most_cycles]
    powers = 2 * abs(amplitudes) ** 2 / (weights @ deviations**2 + _ERROR_FLOOR**2)
    cycles = (first + powers.round(8).argmax()) / _OVERSAMPLING
    return {"period_power": powers.max(), "log_period": np.log10((curve.times[-1] - curve.times[0]) / cycles)}


def _thinned(
    places: FloatArray, levels: FloatArray, errors: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A long curve as weighted means of neighbouring points, so that its fits cost no more."""
    runs = np.unique(np.arange(len(places)) * _MOST_FITTED_POINTS // len(places), return_inverse=True)[1]
    weights = errors**-2
    totals = np.bincount(runs, weights)
    mean_places = np.bincount(runs, weights * places) / totals
    return mean_places, np.bincount(runs, weights * levels) / totals, np.asarray(totals**-0.5, float)


def _broken_lines(
    places: FloatArray, levels: FloatArray, errors: FloatArray, span: float
) -> dict[str, float]:
    """Weighted fits of a line with up to three breaks. After a trigger these are broken power laws."""
    candidates = np.linspace(0, 1, _BREAK_PLACES + 2)[1:-1]
    columns = np.column_stack([np.ones_like(places), places, np.maximum(places[:, None] - candidates, 0)])
    design = columns / errors[:, None]
    target = levels / errors
    # A weak prior on the slopes settles the fit of a curve with fewer points than parameters.
    normal = design.T @ design + np.diag([0, *np.full(1 + _BREAK_PLACES, (0.1 / max(span, 0.1)) ** 2)])
    projected = design.T @ target
    features = {}
    chosen = [0, 1]
    previous = float(target @ target)
    for breaks in range(_MOST_BREAKS + 1):
        if breaks:
            chosen = _with_best_break(normal, projected, chosen)
            # Breaks that were placed before the new one may now have a better place.
            for old in chosen[2:-1]:
                chosen = _with_best_break(normal, projected, [each for each in chosen if each != old])
        chosen.sort()
        coefficients = np.linalg.solve(normal[np.ix_(chosen, chosen)], projected[chosen])
        residuals = target - design[:, chosen] @ coefficients
        chi2 = float(residuals @ residuals)
        prefix = f"breaks{breaks}"
        features[f"{prefix}_log_chi2"] = np.log10(1 + chi2 / len(places))
        features[f"{prefix}_gain"] = np.arcsinh((previous - chi2) / max(chi2 / len(places), 1))
        features[f"{prefix}_peak"] = np.arcsinh(residuals.max())
        for segment, slope in enumerate(np.cumsum(coefficients[1:])):
            features[f"{prefix}_slope{segment}"] = np.arcsinh(slope / span)
        for number, column in enumerate(chosen[2:]):
            features[f"{prefix}_place{number}"] = candidates[column - 2]
            features[f"{prefix}_bend{number}"] = np.arcsinh(coefficients[2 + number] / span)
        previous = chi2
    return features


def _with_best_break(normal: FloatArray, projected: FloatArray, chosen: list[int]) -> list[int]:
    """The `chosen` columns of a least-squares problem, and then the one that improves the fit most."""
    trials = np.array([[*chosen, column] for column in range(2, len(projected)) if column not in chosen])
    solutions = np.linalg.solve(normal[trials[:, :, None], trials[:, None, :]], projected[trials][..., None])
    explained = np.sum(solutions[..., 0] * projected[trials], axis=1)
    best = np.argmax(explained >= explained.max() - 1e-6)
    return [int(column) for column in trials[best]]


def _median(values: FloatArray) -> float:
    return float(np.median(values)) if len(values) else 0.0
