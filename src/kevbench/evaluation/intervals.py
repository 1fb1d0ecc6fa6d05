"""One method's scores on one task, with 95% intervals that allow for groups and seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, ndtri

from kevbench.errors import InputError, suggestion
from kevbench.evaluation.scorer import Scorer
from kevbench.evaluation.variance import ALPHA, Resampled, total_variance
from kevbench.signal.arrays import FloatArray

MIN_GROUPS_TO_BOOTSTRAP = 10
RESAMPLES = 1000
_WEIGHTS_PER_BATCH = 4_000_000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, which is None if there is only one group."""

    value: float
    low: float | None = None
    high: float | None = None
    seed_spread: float | None = None
    """The standard deviation between seeds, if there are several."""


class Uncertainty:
    """One method on one task, and how its scores would vary with other groups and seeds.

    The resamples are computed once, so keep the object and pass it to `compare`, `best_set`, `chance_test`
    and `standing`.

    Parameters
    ----------
    scorers : Scorer or sequence of Scorer
        One for each seed, all on the same samples and groups.

    Attributes
    ----------
    overall : dict
        The mean over the seeds of each metric that they all have.
    groups : int
        How many groups are resampled.
    """

    def __init__(self, scorers: Scorer | Sequence[Scorer]) -> None:
        self.scorers = [scorers] if isinstance(scorers, Scorer) else list(scorers)
        self.scorer = self.scorers[0]
        require_same_groups(self.scorers)
        self.groups = len(self.scorer.group_names)
        self.has_few_groups = self.groups < MIN_GROUPS_TO_BOOTSTRAP
        self._ranges: dict[str, tuple[float, float]] = {}

    @cached_property
    def overall(self) -> dict[str, float]:
        """The mean over the seeds of each metric that they all have."""
        return {
            metric: float(np.mean([scorer.overall[metric] for scorer in self.scorers]))
            for metric in self.scorer.overall
            if all(metric in scorer.overall for scorer in self.scorers)
        }

    def merit(self, metric: str) -> float:
        """The mean of `metric` over the seeds, negated if it is a loss."""
        return float(np.mean([scorer.merit(metric) for scorer in self.scorers]))

    def estimates(self) -> dict[str, Estimate]:
        """The `estimate` of every metric."""
        return {metric: self.estimate(metric) for metric in self.overall}

    def estimate(self, metric: str) -> Estimate:
        """The mean of `metric` over the seeds, its interval, and the spread between the seeds."""
        score = self.resampled(metric)
        spread = float(score.by_seed.std(ddof=1)) if len(self.scorers) > 1 else None
        if self.groups < 2 or not np.isfinite(score.value):
            return Estimate(score.value, seed_spread=spread)
        low, high = _limits(score, *self.range_of(metric))
        return Estimate(score.value, min(low, score.value), max(high, score.value), spread)

    def by_group(self) -> dict[str, dict[str, float]]:
        """Each group's own scores, where groups are few enough to show. Metrics by class are left out."""
        if not self.has_few_groups:
            return {}
        by_seed = [scorer.weighted(np.eye(self.groups)) for scorer in self.scorers]
        means = {
            metric: np.mean([scores[metric] for scores in by_seed], axis=0)
            for metric in self.overall
            if "/" not in metric
        }
        return {
            name: {metric: float(values[place]) for metric, values in means.items()}
            for place, name in enumerate(self.scorer.group_names)
        }

    def range_of(self, metric: str) -> tuple[float, float]:
        """The possible values of `metric`: as the scorer declares them, or else as the resamples suggest."""
        if metric not in self._ranges:
            score = self.resampled(metric)
            self._ranges[metric] = self.scorer.range_of(metric, np.append(score.by_seed, score.replicates))
        return self._ranges[metric]

    def resampled(self, metric: str) -> Resampled:
        """`metric` on each resample. All methods on one task get the same resamples, which pairs them."""
        if metric not in self.overall:
            raise InputError(
                f"These predictions have no metric '{metric}'. {suggestion(metric, self.overall)}"
            )
        return self._resampled[metric]

    @cached_property
    def _resampled(self) -> dict[str, Resampled]:
        sizes = np.array([self.scorer.group_sizes_for(metric) for metric in self.overall])
        batches = []
        for weights in _resampling_weights(self.groups):
            # A resample that lacks a class says nothing of that class's scores.
            is_defined = sizes @ weights.T > 0
            by_seed = [scorer.weighted(weights) for scorer in self.scorers]
            values = np.array([[scores[metric] for metric in self.overall] for scores in by_seed], float)
            batches.append(np.where(is_defined & np.isfinite(values), values, np.nan))
        replicates = np.concatenate(batches, axis=2)
        resampled = {}
        for place, metric in enumerate(self.overall):
            count = _effective_count(sizes[place])
            inflation = self.groups - 1 if self.has_few_groups else count / max(count - 1, 1)
            values = np.array([scorer.overall[metric] for scorer in self.scorers])
            resampled[metric] = Resampled(values, replicates[:, place], count, inflation)
        return resampled


def require_same_groups(scorers: Sequence[Scorer]) -> None:
    """Stops unless all scorers have the same groups, since their resamples could not be paired."""
    if any(scorer.group_names != scorers[0].group_names for scorer in scorers[1:]):
        raise InputError(
            "These predictions were made on different groups, so they cannot be compared. "
            "Run them again on the same version of the task."
        )


def _effective_count(sizes: FloatArray) -> float:
    """Kish's count: groups of unequal size say less than as many equal ones."""
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if sizes.any() else 1.0


def _resampling_weights(groups: int) -> Iterator[FloatArray]:
    """Batches of bootstrap draws or, for few groups, the jackknife's."""
    if groups < MIN_GROUPS_TO_BOOTSTRAP:
        yield 1 - np.eye(groups) if groups > 1 else np.ones((1, 1))
        return
    # NumPy keeps this generator's stream the same in every release.
    random = np.random.RandomState(0)
    batch = max(1, _WEIGHTS_PER_BATCH // groups)
    for start in range(0, RESAMPLES, batch):
        count = min(batch, RESAMPLES - start)
        drawn = random.randint(groups, size=(count, groups), dtype=np.int32)
        cells = drawn + groups * np.arange(count)[:, None]
        yield np.bincount(cells.ravel(), minlength=count * groups).reshape(count, groups).astype(float)


def _limits(score: Resampled, least: float, most: float) -> tuple[float, float]:
    """The interval of a score whose possible values run from `least` to `most`."""
    margin = total_variance(score).margin
    value = score.value
    if np.isfinite(span := most - least):
        share = float(np.clip((value - least) / span, 0, 1))
        low = _lower_share(share, margin / span, score.effective_groups)
        high = 1 - _lower_share(1 - share, margin / span, score.effective_groups)
        return least + span * low, least + span * high
    if not margin:
        # All groups agree, but this share of other groups could still differ.
        margin = (1 - _lower_share(1, 0, score.effective_groups)) * max(abs(value), 1)
    elif np.isfinite(least) and value > least:
        # Errors are skewed away from their bound. Beyond a factor of e the logarithm would overdo it.
        relative = margin / (value - least)
        return least + (value - least) * float(np.exp(-relative)), value + margin * (1 + min(relative, 1))
    return max(value - margin, least), min(value + margin, most)


def _lower_share(share: float, margin: float, groups: float) -> float:
    """Clopper and Pearson's lower limit at the effective sample size (Korn and Graubard 1998)."""
    if share == 0:
        return 0.0
    # Errors may lie in rare bad groups that the sample lacks, so no limit is above that of a perfect score.
    if_perfect = float(ALPHA ** (1 / groups))
    if share == 1:
        return if_perfect
    trials = share * (1 - share) * (ndtri(1 - ALPHA / 2) / margin) ** 2 if margin else groups
    return min(float(betaincinv(trials * share, trials * (1 - share) + 1, ALPHA / 2)), if_perfect)
