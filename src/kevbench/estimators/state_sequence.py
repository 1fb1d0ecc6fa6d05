"""Accretion states as a hidden Markov sequence in continuous time."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.base import BaseEstimator, ClusterMixin

from kevbench.estimators.hardness_scale import (
    BRIGHT_SHARE,
    HardnessScale,
    measured,
    running_median,
    scale_hardness,
)
from kevbench.signal.arrays import FloatArray, IndexArray
from kevbench.signal.viterbi import cheapest_path, state_probabilities

MIN_OBSERVATIONS = 5
STATE_NAMES = ("hard-rise", "intermediate-rise", "soft", "intermediate-decay", "hard-decay")
UNNAMED = "unnamed"

_SOFT_INTERMEDIATE_SHARE = 0.3
_BAND_MARGIN = 0.1
_TAIL_DEGREES = 4
# Daily changes of the log of the flux: the most that is usual in a soft state, and one that is rapid.
_FLUX_RATES = (0.05, 0.15)
# The levels of hardness are soft, soft-intermediate, hard-intermediate and hard. Each measurement has a
# tolerance, and the values between which it lies at each level. These are wide, and only rule levels out.
_EXPECTED_RANGES = {
    "rms": (0.01, [(-np.inf, 0.075), (0.02, 0.1), (0.07, 0.3), (0.15, np.inf)]),
    "photon_index": (0.1, [(1.8, np.inf), (1.9, np.inf), (1.6, 2.7), (-np.inf, 2.1)]),
    "disk_temperature": (0.05, [(0.3, np.inf), (0.3, np.inf), (-np.inf, np.inf), (-np.inf, 0.7)]),
    "high_energy_colour": (0.02, [(-np.inf, 0.2), (-np.inf, 0.25), (0.1, 0.45), (0.28, np.inf)]),
}
_EXPECTED_QPOS = {"A": (0, 1, 0, 0), "B": (0, 1, 0, 0), "C": (0, 0, 1, 1)}
_UNEXPECTED_CHANCE = 0.05


class StateSequence(ClusterMixin, BaseEstimator):
    """Divide one black-hole outburst into lasting accretion states, and name them.

    Hardness is put on a scale from 0 in the soft state to 1 in the hard state, so any pair of energy bands
    will do. The states are bands of that scale, and each transition between them has a cost.

    Parameters
    ----------
    n_states : int or None
        How many of hard-rise, intermediate-rise, soft, intermediate-decay and hard-decay occur. None lets
        the data choose. Six or seven also part the hard- from the soft-intermediate states.
    soft_below, hard_above : float
        The places on the scale at which the intermediate states end and begin.
    scatter : float
        How far the scaled hardness strays from its state's band, apart from measurement errors.
    dwell_days : float
        The mean time between transitions. Longer gives fewer.
    soft_ratio : float
        The soft state reaches at least this many times the hardness of the softest days. This widens the
        band of an absorbed source or a hot disk, whose soft state is not far from its hard state.
    rapid_change_cost : float
        The evidence against the soft state, in nats, of a day on which the flux changes by 15% or more. A
        soft state's flux drifts over weeks, while transitions come with flares and drops.
    probability : bool
        Whether to work out `probabilities_`.
    use_indicators : bool
        Whether to use the rms, photon index, disk temperature and high-energy colour where `X` has them.

    Attributes
    ----------
    labels_ : ndarray of int
        The cluster of each observation. Clusters are numbered in order of time.
    cluster_names_ : list of str or None
        The state of each cluster, or None if the data cannot name it.
    probabilities_ : DataFrame
        The probability of each state (columns) for each observation, given the scale. With `n_states`,
        only the states found compete. States that the data cannot name share the column "unnamed".
    """

    # A model saved before these parameters existed is restored without them.
    soft_ratio = 1.0
    rapid_change_cost = 0.0
    probability = False
    use_indicators = False

    def __init__(
        self,
        n_states: int | None = None,
        soft_below: float = 0.15,
        hard_above: float = 0.7,
        scatter: float = 0.06,
        dwell_days: float = 100.0,
        soft_ratio: float = 1.6,
        rapid_change_cost: float = 2.0,
        probability: bool = True,
        use_indicators: bool = True,
    ) -> None:
        self.n_states = n_states
        self.soft_below = soft_below
        self.hard_above = hard_above
        self.scatter = scatter
        self.dwell_days = dwell_days
        self.soft_ratio = soft_ratio
        self.rapid_change_cost = rapid_change_cost
        self.probability = probability
        self.use_indicators = use_indicators

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        """Find the states of one outburst.

        Parameters
        ----------
        X : DataFrame
            One row an observation, with `mjd`, a positive `flux` and `hardness`. These are optional, and may
            have gaps: `rms` (a fraction), `photon_index`, `disk_temperature` (keV), `high_energy_colour`
            (10-20 / 4-10 keV, in photons) and `qpo` ("A", "B" or "C"). Errors are named like `hardness_err`.
        y : None
            Ignored.

        Returns
        -------
        StateSequence
            This estimator, fitted.
        """
        if not self.use_indicators:
            X = X.drop(columns=list(_EXPECTED_RANGES), errors="ignore")
        self._check(X)
        order = np.lexsort((X["hardness"], X["mjd"]))
        days = X.iloc[order]
        mjd = days["mjd"].to_numpy(float)
        flux = running_median(days["flux"].to_numpy(float))
        scale = scale_hardness(days)
        soft_edge = self._soft_edge(scale)
        by_level = self._level_costs(days, scale, soft_edge)

        # The states run from hard through soft to hard: negative in the rise, and positive in the decay.
        top = by_level.shape[1] - 1
        states = np.arange(-top, top + 1)
        levels = np.abs(states)
        phase_of_day = np.where(mjd <= self._turning_point(mjd, flux, scale, soft_edge), -1, 1)
        costs = np.where(np.sign(states) == -phase_of_day[:, None], np.inf, by_level[:, levels])
        # A transition is likelier the longer nobody looked. Skipping a level counts as two.
        unseen_days = np.diff(mjd, prepend=mjd[0]).clip(1e-6)
        step_costs = -np.log(-np.expm1(-unseen_days / self.dwell_days))
        steps = np.abs(levels[:, None] - levels)
        path = cheapest_path(costs, step_costs, steps, self.n_states)

        names = np.array(STATE_NAMES, object)[2 + np.sign(states) * np.where(levels == top, 2, 1)]
        if not scale.is_calibrated:
            # Days far softer than others are soft, whatever state those others are in.
            names[(levels > 0) | (scale.soft_end > 0)] = UNNAMED
        given_order = np.argsort(order)
        clusters, found = pd.factorize(path)
        self.labels_ = clusters[given_order]
        self.cluster_names_ = [None if name == UNNAMED else name for name in names[found]]
        if self.probability:
            if self.n_states is not None:
                costs[:, ~np.isin(np.arange(len(states)), found)] = np.inf
            by_state = state_probabilities(costs, step_costs, steps)[given_order]
            by_name = {name: by_state[:, names == name].sum(axis=1) for name in pd.unique(names)}
            self.probabilities_ = pd.DataFrame(by_name, X.index)
        return self

    def _check(self, X: pd.DataFrame) -> None:
        if not 0 < self.soft_below < self.hard_above < 1:
            raise ValueError(
                f"Need 0 < soft_below < hard_above < 1, not {self.soft_below} and {self.hard_above}."
            )
        needed = X[["mjd", "flux", "hardness"]].to_numpy(float)
        if len(X) < MIN_OBSERVATIONS or not np.isfinite(needed).all() or (X["flux"] <= 0).any():
            raise ValueError(
                f"Need {MIN_OBSERVATIONS} observations or more, all with mjd, a positive flux and hardness."
            )
        if "rms" in X and (X["rms"] > 1).sum() > X["rms"].count() / 2:
            raise ValueError(f"The rms must be a fraction, but its median is {X['rms'].median():g}.")

    def _soft_edge(self, scale: HardnessScale) -> float:
        """The place on the scale at which the soft state ends."""
        if scale.soft_end >= self.soft_below / 2:
            return self.soft_below
        widest = (self.soft_below + self.hard_above) / 2
        return float(np.clip((self.soft_ratio - 1) * scale.softest_hardness, self.soft_below, widest))

    def _level_costs(self, days: pd.DataFrame, scale: HardnessScale, soft_edge: float) -> FloatArray:
        """Minus the log likelihood of each observation at each level from soft to hard."""
        mjd = days["mjd"].to_numpy(float)
        inner_edges = [soft_edge, self.hard_above]
        first_levels = np.array([0, 1, 3])
        if self.n_states is not None and self.n_states > len(STATE_NAMES):
            inner_edges.insert(1, soft_edge + _SOFT_INTERMEDIATE_SHARE * (self.hard_above - soft_edge))
            first_levels = np.arange(4)
        edges = np.array([-_BAND_MARGIN, *inner_edges, 1 + _BAND_MARGIN])
        spread = np.hypot(scale.error, self.scatter)
        # The true hardness is anywhere in its band, and is seen through heavy-tailed noise.
        position = scale.position.clip(edges[0] - 5 * spread, edges[-1] + 5 * spread)
        below_edges = stdtr(_TAIL_DEGREES, (edges - position[:, None]) / spread[:, None])
        costs = -np.log((np.diff(below_edges) / np.diff(edges)).clip(1e-300))
        costs += _evidence_costs(days, first_levels)
        costs[:, 0] += self.rapid_change_cost * _rapidity(mjd, days["flux"].to_numpy(float))
        # Observations within a day share their scatter, so together they say less than as many days.
        that_day = np.searchsorted(mjd, mjd + 0.5) - np.searchsorted(mjd, mjd - 0.5, "right")
        return np.asarray(costs / (1 + (that_day - 1) * (self.scatter / spread) ** 2)[:, None])

    def _turning_point(
        self, mjd: FloatArray, flux: FloatArray, scale: HardnessScale, soft_edge: float
    ) -> float:
        """The date that parts the rise from the decay."""
        is_soft = scale.smooth_limit < soft_edge
        if is_soft.any():
            return float(np.median(mjd[is_soft]))
        if scale.smooth_limit.min() < self.hard_above:
            return float(mjd[scale.smooth_limit.argmin()])
        return float(mjd[flux.argmax()])


def _evidence_costs(days: pd.DataFrame, first_levels: IndexArray) -> FloatArray:
    """The cost of the measurements other than hardness. The four levels are merged from each first level."""
    agreements = []
    for name, (tolerance, ranges) in _EXPECTED_RANGES.items():
        values, errors = measured(days, name)
        low, high = np.transpose(ranges)
        outside = np.maximum(low - values[:, None], values[:, None] - high).clip(0)
        agreements.append(np.exp(-0.5 * (np.nan_to_num(outside) / np.hypot(errors, tolerance)[:, None]) ** 2))
    if "qpo" in days:
        agreements.append(np.array([_EXPECTED_QPOS.get(kind, (1, 1, 1, 1)) for kind in days["qpo"]], float))
    merged = np.maximum.reduceat(agreements, first_levels, axis=2)
    return np.asarray(-np.log(merged.clip(_UNEXPECTED_CHANCE)).sum(axis=0))


def _rapidity(mjd: FloatArray, flux: FloatArray) -> FloatArray:
    """How fast the flux changes over three days, from 0 to 1. It is 0 on faint days, which are noisy."""
    smooth = running_median(flux, 3)
    before, after = np.interp([mjd - 1.5, mjd + 1.5], mjd, np.log(smooth))
    rapidity = np.interp(np.abs(after - before) / 3, _FLUX_RATES, (0, 1))
    return np.where(smooth >= BRIGHT_SHARE * smooth.max(), rapidity, 0.0)
