"""The methods that cannot be told from the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kevbench.evaluation.comparisons import Comparison, compare
from kevbench.evaluation.intervals import Uncertainty
from kevbench.evaluation.variance import ALPHA, Resampled, group_noise
from kevbench.signal.arrays import FloatArray

_SCREENING_ALPHA = ALPHA / 5
_DRAWS = 10_000


@dataclass(frozen=True)
class BestSet:
    """The outcome of one board."""

    ranking: list[str]
    """All methods, the best score first. Equal scores keep the order in which they were given."""
    members: list[str]
    """Those that may be the best, in the same order. The truly best is among them 95 times in 100."""
    lead: Comparison | None
    """The first against the second, if there are two. `first_wins` holds if the set has one member."""
    detectable: float | None
    """About how large a difference between the leading methods would be found four times in five."""


def best_set(methods: Mapping[str, Uncertainty], metric: str) -> BestSet:
    """Find the methods that no other is shown to beat.

    Each method is tested against all its rivals at once, as in Hsu's comparisons with the best. Rivals that
    are clearly worse than the leader hardly count (Romano, Shaikh and Wolf 2014).

    Parameters
    ----------
    methods : mapping of str to Uncertainty
        At least one method, all on the same task. With only one group, all are members.
    metric : str
        The metric to judge by.

    Returns
    -------
    BestSet
    """
    ranking = sorted(methods, key=lambda name: -np.nan_to_num(methods[name].merit(metric), nan=-np.inf))
    ranked = [methods[name] for name in ranking]
    if len(ranked) == 1:
        return BestSet(ranking, ranking, None, None)
    # Row i holds each rival's lead over method i, as a normal score.
    leads = np.zeros((len(ranked), len(ranked)))
    for better, worse in zip(*np.triu_indices(len(ranked), 1), strict=True):
        p_value = compare(ranked[better], ranked[worse], metric).p_value
        leads[worse, better] = 0 if p_value is None else -ndtri(max(p_value, 1e-300) / 2)
        leads[better, worse] = -leads[worse, better]
    errors = _errors([method.resampled(metric) for method in ranked])
    shortfalls = _sure_shortfalls(leads, errors)
    is_member = [True] + [
        np.isfinite(method.overall[metric])
        and not _is_beaten(leads[place], errors - errors[:, [place]], shortfalls)
        for place, method in enumerate(ranked[1:], 1)
    ]
    with_leader = [compare(ranked[0], method, metric) for method in ranked[1:]]
    if sum(is_member) == 1 and not with_leader[0].first_wins:
        is_member[1] = True
    close = [each for each, kept in zip(with_leader, is_member[1:], strict=True) if kept] or with_leader[:1]
    sizes = [each.detectable for each in close if each.detectable is not None]
    members = [name for name, kept in zip(ranking, is_member, strict=True) if kept]
    return BestSet(ranking, members, with_leader[0], float(np.median(sizes)) if sizes else None)


def _errors(scores: Sequence[Resampled]) -> FloatArray:
    """Draws of the methods' joint errors, a column for each."""
    for_groups, for_seeds = np.random.RandomState(0).standard_normal((2, _DRAWS, len(scores)))
    seeds_alone = [max(score.seed_variance.value - score.shared_variance, 0) for score in scores]
    return np.asarray(group_noise(scores, for_groups) + for_seeds * np.sqrt(seeds_alone))


def _sure_shortfalls(leads: FloatArray, errors: FloatArray) -> FloatArray:
    """How far each method surely lies below the leader, and so below whichever method is truly the best."""
    pairs = len(leads) * (len(leads) - 1)
    excess = leads[:, 0] - ndtri(1 - _SCREENING_ALPHA / pairs)
    return np.asarray(excess.clip(0) * (errors - errors[:, :1]).std(axis=0))


def _is_beaten(leads: FloatArray, errors: FloatArray, shortfalls: FloatArray) -> bool:
    """Whether the largest of the rivals' `leads` is more than their `errors` explain."""
    largest = leads.max()
    if largest <= ndtri(1 - ALPHA / 2):
        return False
    if largest > ndtri(1 - (ALPHA - _SCREENING_ALPHA) / (len(leads) - 1)):
        return True
    spread = errors.std(axis=0)
    # Neither the method itself nor a copy of it is a rival.
    is_rival = spread > 1e-9 * spread.max()
    if not is_rival.any():
        return True
    if_best = (errors - shortfalls)[:, is_rival] / spread[is_rival]
    return bool(largest > np.quantile(if_best.max(axis=1), 1 - ALPHA + _SCREENING_ALPHA))
