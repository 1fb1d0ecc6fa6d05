"""Accretion states as a hidden Markov sequence in continuous time."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.special import stdtr
from sklearn.base import BaseEstimator, ClusterMixin

from kevbench.signal.arrays import FloatArray
from kevbench.signal.viterbi import cheapest_path

MIN_OBSERVATIONS = 5
# A soft state is at most this hard, as a share of the hard state. A failed outburst stays above it.
_HARDEST_SOFT_LEVEL = 0.35
_SOFT_INTERMEDIATE_SHARE = 0.3
_BAND_MARGIN = 0.1
_TAIL_DEGREES = 4
# Where each QPO type is expected, on the ladder soft, soft-intermediate, hard-intermediate, hard.
_QPO_RUNGS = {"A": (1,), "B": (1,), "C": (2, 3)}
_UNEXPECTED_QPO_COST = 3.0


class StateSequence(ClusterMixin, BaseEstimator):
    """Divides one outburst into lasting states, and names them, from its hardness and the errors on it.

    `X` is a DataFrame with `mjd`, `flux` and `hardness`, and optionally `hardness_err` and `qpo`. Hardness is
    scaled from 0 at the outburst's softest to 1 at its hardest, so any pair of energy bands will do. If
    the hard state may be absent, add `least_hard_state`: the lowest hardness that it can have in these bands.

    n_states: how many of hard-rise, intermediate-rise, soft, intermediate-decay and hard-decay occur; None
        lets the data choose. Six or seven also part the hard- from the soft-intermediate states.
    soft_below, hard_above: the scaled hardness at which the intermediate states end and begin.
    scatter: how far the scaled hardness strays from its state's band, apart from measurement errors.
    dwell_days: the mean time between transitions. Longer gives fewer.

    After `fit`, `cluster_names_` has each cluster's name. Clusters are numbered in order of appearance.
    """

    def __init__(
        self,
        n_states: int | None = None,
        soft_below: float = 0.15,
        hard_above: float = 0.7,
        scatter: float = 0.06,
        dwell_days: float = 100.0,
    ) -> None:
        self.n_states = n_states
        self.soft_below = soft_below
        self.hard_above = hard_above
        self.scatter = scatter
        self.dwell_days = dwell_days

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        if not 0 < self.soft_below < self.hard_above < 1:
            raise ValueError(
                f"Need 0 < soft_below < hard_above < 1, not {self.soft_below} and {self.hard_above}."
            )
        if len(X) < MIN_OBSERVATIONS or not np.isfinite(X[["mjd", "flux", "hardness"]].to_numpy(float)).all():
            raise ValueError(
                f"Need {MIN_OBSERVATIONS} observations or more, all with mjd, flux and hardness."
            )
        order = np.lexsort((X["hardness"], X["mjd"]))
        days = X.iloc[order]
        mjd = days["mjd"].to_numpy(float)
        hardness, error, smooth = _scaled_hardness(days)
        by_rung = self._rung_costs(mjd, hardness, error, days.get("qpo"))

        top = by_rung.shape[1] - 1
        rungs = np.abs(np.arange(-top, top + 1))
        phases = np.sign(np.arange(-top, top + 1))
        phase_of_day = np.where(mjd <= self._turning_point(mjd, smooth, days["flux"].to_numpy(float)), -1, 1)
        costs = np.where(phases == -phase_of_day[:, None], np.inf, by_rung[:, rungs])
        # A transition is likelier the longer nobody looked. Skipping a rung counts as two.
        unseen_days = np.diff(mjd, prepend=mjd[0]).clip(1e-6)
        step_costs = -np.log(-np.expm1(-unseen_days / self.dwell_days))
        path = cheapest_path(costs, step_costs, np.abs(rungs[:, None] - rungs), self.n_states)

        self.labels_ = np.empty(len(X), np.intp)
        self.labels_[order], states = pd.factorize(path)
        suffixes = {-1: "-rise", 0: "", 1: "-decay"}
        self.cluster_names_ = [
            {0: "soft", top: "hard"}.get(rungs[state], "intermediate") + suffixes[phases[state]]
            for state in states
        ]
        return self

    def _rung_costs(
        self, mjd: FloatArray, hardness: FloatArray, error: FloatArray, qpo: pd.Series | None
    ) -> FloatArray:
        """Minus the log likelihood of each observation on each rung from soft to hard."""
        is_fine = self.n_states is not None and self.n_states > 5
        middle = self.soft_below + _SOFT_INTERMEDIATE_SHARE * (self.hard_above - self.soft_below)
        edges = np.array(
            [-_BAND_MARGIN, self.soft_below, *[middle] * is_fine, self.hard_above, 1 + _BAND_MARGIN]
        )
        spread = np.hypot(error, self.scatter)
        # The true hardness is anywhere in its band, and is seen through heavy-tailed noise.
        distances = (edges - hardness.clip(edges[0] - 5 * spread, edges[-1] + 5 * spread)[:, None]) / spread[
            :, None
        ]
        costs = -np.log((np.diff(stdtr(_TAIL_DEGREES, distances)) / np.diff(edges)).clip(1e-300))
        if qpo is not None:
            for kind, expected in _QPO_RUNGS.items():
                allowed = np.array(expected) if is_fine else (np.array(expected) + 1) // 2
                is_unexpected = ~np.isin(np.arange(costs.shape[1]), allowed)
                costs += _UNEXPECTED_QPO_COST * np.outer(qpo.eq(kind).to_numpy(bool), is_unexpected)
        # Observations within a day share their scatter, so together they say less than as many days.
        that_day = np.searchsorted(mjd, mjd + 0.5) - np.searchsorted(mjd, mjd - 0.5, "right")
        return np.asarray(costs / (1 + (that_day - 1) * (self.scatter / spread) ** 2)[:, None])

    def _turning_point(self, mjd: FloatArray, smooth: FloatArray, flux: FloatArray) -> float:
        """The date that parts the rise from the decay."""
        if (is_soft := smooth < self.soft_below).any():
            return float(np.median(mjd[is_soft]))
        if smooth.min() < self.hard_above:
            return float(mjd[smooth.argmin()])
        return float(mjd[_running_median(flux).argmax()])


def _scaled_hardness(days: pd.DataFrame) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The hardness, its error, and a smoothed upper limit on it."""
    hardness = days["hardness"].to_numpy(float)
    # Where no error is given, the day-to-day differences nearby stand in for it.
    guessed = median_filter(np.abs(np.diff(hardness, prepend=hardness[1])), 15, mode="mirror")
    given = days["hardness_err"].to_numpy(float) if "hardness_err" in days else guessed
    error = np.where(given > 0, given, guessed)
    smooth, doubt = _running_median(hardness), _running_median(error)
    # Taking off the errors lets well-measured days set the scale, not faint ones.
    hardest = max((smooth - doubt).max(), np.max(days.get("least_hard_state", -np.inf)))
    softest = min((smooth + doubt).min(), _HARDEST_SOFT_LEVEL * hardest)
    if not hardest > softest or not np.ptp(hardness):
        raise ValueError(
            "The hardness does not vary by more than its errors, so no states can be told apart."
        )
    span = hardest - softest
    return (hardness - softest) / span, error / span, (smooth + doubt - softest) / span


def _running_median(values: FloatArray) -> FloatArray:
    return np.asarray(median_filter(values, 5, mode="reflect"))
