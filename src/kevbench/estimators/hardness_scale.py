"""Puts an outburst's hardness, in any pair of bands, on a scale from 0 (soft state) to 1 (hard state)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from kevbench.signal.arrays import BoolArray, FloatArray

# Measurements that mean the same for every source, with their usual values in the soft and the hard state.
# The colour is 10-20 / 4-10 keV in photons, which is 0.36 for a power law of index 1.9.
_INDICATORS = {"rms": (0.02, 0.24), "high_energy_colour": (0.12, 0.36), "photon_index": (2.3, 1.6)}
# The soft state's weak power law can have almost any index, so that cannot say how soft a source is.
_SOFTNESS_INDICATORS = ("rms", "high_energy_colour")
_INDICATOR_SCATTER = 0.1
_LARGEST_USEFUL_ERROR = 0.2
# The softest days as a share of the hardest: in an outburst that reaches the soft state, and in one that
# leaves the hard state at all.
_SOFT_CONTRAST = 0.4
_LEAST_CONTRAST = 0.7
BRIGHT_SHARE = 0.1
_HARD_BRANCH_FLUX_RATIO = 2.5
_LEAST_HARD_POSITION = 0.6
# A disk's temperature moves its hardness by about this share, with no change of state.
_DISK_WANDER = 0.5
_LARGEST_WANDER = 0.3


@dataclass(frozen=True)
class HardnessScale:
    """The observations of one outburst on the scale."""

    position: FloatArray
    error: FloatArray
    soft_end: float
    """The position of the softest days."""
    softest_hardness: float
    """The hardness of the softest days, in units of the scale's length."""
    is_calibrated: bool
    """Whether the data show where the hardest days lie. If not, they are put at 1 for want of better."""

    @property
    def smooth_limit(self) -> FloatArray:
        """A smoothed upper limit on the position."""
        return running_median(self.position) + running_median(self.error)


def scale_hardness(days: pd.DataFrame) -> HardnessScale:
    """Return the scale of an outburst, whose observations are in order of time.

    The hardest and the softest days are placed by the rms, high-energy colour and photon index measured on
    them. Without these, the hardest are placed by the hardness-intensity diagram, and the softest by how much
    softer they are.
    """
    hardness, error = _hardness_with_error(days)
    smooth = running_median(hardness)
    doubt = running_median(error)
    flux = running_median(days["flux"].to_numpy(float), 3)
    # Taking off the errors lets well-measured days set the scale, not faint ones.
    hardest = (smooth - doubt).max()
    softest = (smooth + doubt).min()
    # A hard state also softens as it fades towards quiescence, so only bright days can show a transition.
    is_bright = flux >= BRIGHT_SHARE * flux.max()
    softest_day = np.where(is_bright, smooth + doubt, np.inf).argmin()
    contrast = _contrast(smooth, doubt, softest_day)
    if hardest <= softest:
        reach = max(np.median(doubt), np.ptp(hardness)) or 1.0
        hardest = np.median(smooth) + reach
        softest = np.median(smooth) - reach
    span = hardest - softest
    relative = (smooth - softest) / span

    has_softened = contrast < _LEAST_CONTRAST
    has_hard_branch = has_softened and _shows_hard_branch(relative, doubt / span, flux)
    hard_end = _indicated_hard_end(days, relative)
    is_calibrated = has_hard_branch or hard_end is not None
    if hard_end is None or (has_hard_branch and hard_end > _LEAST_HARD_POSITION):
        hard_end = 1.0
    is_softest = is_bright & (relative <= max(relative[softest_day], 0) + 0.1)
    indicators = _SOFTNESS_INDICATORS if has_softened else tuple(_INDICATORS)
    soft_end = _indicated_position(days, is_softest, indicators, outward=-1)
    if soft_end is None:
        soft_end = hard_end * max(0, (contrast - _SOFT_CONTRAST) / (1 - _SOFT_CONTRAST))
    soft_end = min(soft_end, hard_end)

    gain = (hard_end - soft_end) / span
    wander = np.clip(_DISK_WANDER * softest / span, 0.01, _LARGEST_WANDER)
    position, error = _with_indicators(days, soft_end + gain * (hardness - softest), gain * error, wander)
    return HardnessScale(position, error, soft_end, gain * softest, is_calibrated)


def measured(days: pd.DataFrame, name: str) -> tuple[FloatArray, FloatArray]:
    """Return an optional column, NaN where it is absent, and its `<name>_err`, 0 where that is absent."""
    values, errors = days.reindex(columns=[name, f"{name}_err"]).to_numpy(float).T
    return values, np.abs(np.nan_to_num(errors))


def running_median(values: FloatArray, size: int = 5) -> FloatArray:
    """Return the median of the `size` values around each."""
    return np.asarray(median_filter(values, size, mode="reflect"))


def _hardness_with_error(days: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
    hardness, given = measured(days, "hardness")
    # Where no error is given, the day-to-day differences nearby stand in for it.
    guessed = median_filter(np.abs(np.diff(hardness, prepend=hardness[1])), 15, mode="mirror")
    error = np.where(given > 0, given, guessed)
    if np.quantile(hardness + 2 * error, 0.1) < 0:
        # No ratio is negative, so this is (H - S) / (H + S), which is -1 without hard photons.
        hardness = hardness + 1
    return hardness, error


def _contrast(smooth: FloatArray, doubt: FloatArray, softest_day: np.intp) -> float:
    """The softest day's hardness as a share of the hardest's. Noise cannot pass for a softening."""
    hardest_day = (smooth - 2 * doubt).argmax()
    surely_reached = smooth[hardest_day] - 2 * doubt[hardest_day]
    if surely_reached <= 0:
        return 1.0
    contrast = smooth[softest_day] / smooth[hardest_day]
    is_significant = smooth[softest_day] + doubt[softest_day] < surely_reached
    return float(contrast if is_significant else np.clip(contrast, _LEAST_CONTRAST, 1))


def _indicator(days: pd.DataFrame, name: str) -> tuple[FloatArray, FloatArray, FloatArray]:
    """An indicator's position on the scale, its error, and its weight, which is 0 where it is absent."""
    values, errors = measured(days, name)
    soft, hard = _INDICATORS[name]
    error = errors / abs(hard - soft)
    weight = np.isfinite(values) / (error**2 + _INDICATOR_SCATTER**2)
    return np.nan_to_num((values - soft) / (hard - soft)), error, weight


def _indicated_position(
    days: pd.DataFrame, chosen: BoolArray, names: tuple[str, ...], outward: int
) -> float | None:
    """Where the indicators put the chosen days, or None. Their error counts towards the scale's own end."""
    estimates = []
    for name in names:
        position, _, weight = (values[chosen] for values in _indicator(days, name))
        if weight.sum() > _LARGEST_USEFUL_ERROR**-2:
            median = np.quantile(position, 0.5, weights=weight, method="inverted_cdf")
            estimates.append(np.clip(median + outward / np.sqrt(weight.sum()), 0, 1))
    return float(np.mean(estimates)) if estimates else None


def _indicated_hard_end(days: pd.DataFrame, relative: FloatArray) -> float | None:
    """Where the indicators put the hardest days, given each day's hardness from 0 to 1."""
    names = tuple(_INDICATORS)
    position = _indicated_position(days, relative >= min(0.85, relative.max()), names, outward=1)
    if position is not None:
        return position
    # The hardest days are often too faint for these measurements, so go on from the upper half.
    is_upper = relative > 0.5
    position = _indicated_position(days, is_upper, names, outward=1)
    return (
        None if position is None else min(1.0, position / float(np.median(relative[is_upper].clip(max=0.85))))
    )


def _with_indicators(
    days: pd.DataFrame, position: FloatArray, error: FloatArray, wander: float
) -> tuple[FloatArray, FloatArray]:
    """Average in each day's indicators. They count most where absorption or a hot disk blurs the hardness."""
    estimates = [(position, error, 1 / (error**2 + wander**2))]
    for name in _SOFTNESS_INDICATORS:
        value, value_error, weight = _indicator(days, name)
        # Beyond the ends an indicator says nothing more, apart from its noise.
        estimates.append((value.clip(-value_error, 1 + value_error), value_error, weight))
    positions, errors, weights = np.transpose(estimates, (1, 0, 2))
    shares = weights / weights.sum(axis=0)
    return (shares * positions).sum(axis=0), np.linalg.norm(shares * errors, axis=0)


def _shows_hard_branch(relative: FloatArray, doubt: FloatArray, flux: FloatArray) -> bool:
    """Whether the hardest days behave as only the hard state does, given each day's hardness from 0 to 1.

    An outburst softens near its peak, and some of its hardest days are far fainter, whereas a disk is hardest
    when it is brightest. A decay's intermediate state is faint too, but is crossed at one flux: so after the
    peak, the hardest days must also fade.
    """
    upper = relative + doubt
    softer_flux = np.where(relative < 0.5, flux, 0)
    peak = softer_flux.argmax()
    if softer_flux[peak] < flux.max() / 2:
        return False
    is_hardest = (relative - doubt > 0.5) & (upper > 0.8)
    rise = flux[:peak][is_hardest[:peak]]
    if len(rise) > 1 and flux[peak] > _HARD_BRANCH_FLUX_RATIO * rise.min():
        return True
    # Each return to softer days starts a new stretch: separate flares of a fading disk are no branch.
    stretches = np.cumsum(upper < 0.5)
    is_faint_decay = is_hardest & (np.arange(len(flux)) > peak) & (flux < flux[peak])
    decay = pd.Series(flux[is_faint_decay]).groupby(stretches[is_faint_decay])
    return bool((decay.max() > _HARD_BRANCH_FLUX_RATIO * decay.min()).any())
