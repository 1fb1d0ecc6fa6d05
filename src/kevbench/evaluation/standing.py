"""One ranking across tasks, by the share of its rivals that each method outscores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit
from scipy.stats import rankdata

from kevbench.evaluation.comparisons import TaskResults
from kevbench.evaluation.intervals import Estimate, require_same_groups
from kevbench.evaluation.variance import ALPHA, group_noise, group_variance
from kevbench.signal.arrays import FloatArray

MIN_FAMILIES_TO_RESAMPLE = 8
_DRAWS = 2000


@dataclass(frozen=True)
class Standing:
    """The methods that have every task, ranked."""

    shares: dict[str, Estimate]
    """The mean share of its rivals that each method outscores, the highest first. A tie counts half."""
    leaders: list[str]
    """The first method, and those whose paired interval against it includes zero."""
    incomplete: list[str]
    """Methods that lack a task. They are neither ranked nor counted as rivals."""
    families: int
    resamples_tasks: bool
    """Whether the intervals also allow for the choice of tasks. If not, they speak of these tasks only."""


def standing(tasks: Sequence[TaskResults]) -> Standing:
    """Rank methods across tasks. Each family of tasks counts once.

    Parameters
    ----------
    tasks : sequence of TaskResults
        Each task's methods by name, its primary metric and its family.

    Returns
    -------
    Standing
        Its `shares` and `leaders` are empty unless at least two methods have every task.
    """
    entered = sorted({name for task in tasks for name in task.methods})
    names = [name for name in entered if all(name in task.methods for task in tasks)]
    incomplete = [name for name in entered if name not in names]
    families = sorted({task.family for task in tasks})
    resamples_tasks = len(families) >= MIN_FAMILIES_TO_RESAMPLE
    if len(names) < 2:
        return Standing({}, [], incomplete, len(families), resamples_tasks)
    random = np.random.RandomState(0)
    by_family = []
    for family in families:
        # Tasks with the same objects get the same draws, so that their errors do not cancel.
        uniform = random.uniform(size=(3, _DRAWS, len(names)))
        merits = [_merits(task, names, uniform) for task in tasks if task.family == family]
        by_family.append((rankdata(merits, axis=2).mean(axis=0) - 1) / (len(names) - 1))
    shares = np.array(by_family)
    observed = shares[:, 0].mean(axis=0)
    draws = shares[:, 1:]
    if resamples_tasks:
        draws = draws[random.randint(len(families), size=draws.shape[:2]), np.arange(_DRAWS)]
    draws = draws.mean(axis=0)
    # Shares move in steps, so each limit is widened by half of one rival on one family.
    half_step = 0.5 / ((len(names) - 1) * len(families))
    limits = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    lows = (np.minimum(limits[0], observed) - half_step).clip(0)
    highs = (np.maximum(limits[1], observed) + half_step).clip(max=1)
    order = np.argsort(-observed.round(9), kind="stable")
    least_gap = np.quantile(draws[:, order[:1]] - draws, ALPHA / 2, axis=0)
    return Standing(
        {names[i]: Estimate(float(observed[i]), float(lows[i]), float(highs[i])) for i in order},
        [names[i] for i in order if least_gap[i] <= 1e-9],
        incomplete,
        len(families),
        resamples_tasks,
    )


def _merits(task: TaskResults, names: list[str], uniform: FloatArray) -> FloatArray:
    """A column for each method: its observed merit, and then draws of its true one."""
    methods = [task.methods[name] for name in names]
    require_same_groups([method.scorer for method in methods])
    scores = [method.resampled(task.metric) for method in methods]
    freedom = min(group_variance(score).freedom for score in scores)
    errors = group_noise(scores, ndtri(uniform[0])) * np.sqrt(freedom / chdtri(freedom, uniform[1, :, :1]))
    for place, score in enumerate(scores):
        if (seeds_alone := score.seed_variance.value - score.shared_variance) > 0:
            errors[:, place] += np.sqrt(seeds_alone) * stdtrit(len(score.by_seed) - 1, uniform[2, :, place])
    observed = np.array([method.merit(task.metric) for method in methods])
    merits = np.nan_to_num(np.vstack([observed, observed + errors]), nan=-np.inf, neginf=-np.inf)
    # Scores that differ only by rounding are ties.
    size = np.abs(observed[np.isfinite(observed)]).max(initial=0) or 1
    return np.asarray((merits / size).round(9))
