"""95% intervals over groups, and which methods cannot be told from the best."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from kevbench.evaluation.scorer import Scorer, Scores
from kevbench.signal.arrays import FloatArray

ALPHA = 0.05
MIN_GROUPS_TO_BOOTSTRAP = 10
RESAMPLES = 2000
_WEIGHTS_PER_BATCH = 4_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None


class Uncertainty:
    """How a scorer's metrics would vary with another draw of groups."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.groups = len(scorer.group_names)
        self.has_few_groups = self.groups < MIN_GROUPS_TO_BOOTSTRAP

    @cached_property
    def effective_groups(self) -> float:
        """Kish's count: groups of unequal size say less than as many equal ones."""
        sizes = self.scorer.group_sizes
        return max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum()))

    @cached_property
    def resampled(self) -> Scores:
        """Bootstrap scores. All methods on one task get the same draws, which pairs their comparisons."""
        batches = [self.scorer.weighted(weights) for weights in _bootstrap_weights(self.groups)]
        return {metric: np.concatenate([batch[metric] for batch in batches]) for metric in batches[0]}

    def estimates(self) -> dict[str, Estimate]:
        if self.groups < 2:
            return {metric: Estimate(value) for metric, value in self.scorer.overall.items()}
        limits = self._jackknife_limits() if self.has_few_groups else self._bootstrap_limits()
        estimates = {}
        for metric, value in self.scorer.overall.items():
            low, high = np.clip(limits[metric], *self.scorer.ranges.get(metric.partition("/")[0], (0, 1)))
            estimates[metric] = Estimate(value, min(float(low), value), max(float(high), value))
        return estimates

    def by_group(self) -> dict[str, dict[str, float]]:
        """Each group's own scores, where groups are few enough to show. Metrics by class are left out."""
        if not self.has_few_groups:
            return {}
        scores = self.scorer.weighted(np.eye(self.groups))
        return {
            name: {metric: float(values[i]) for metric, values in scores.items() if "/" not in metric}
            for i, name in enumerate(self.scorer.group_names)
        }

    def _jackknife_limits(self) -> Scores:
        """For a mean over equal groups this is exactly the usual t interval."""
        reach = (
            stdtrit(self.effective_groups - 1, 1 - ALPHA / 2) * np.sqrt(self.groups - 1) * np.array([-1, 1])
        )
        left_out = self.scorer.weighted(1 - np.eye(self.groups))
        return {metric: self.scorer.overall[metric] + reach * left_out[metric].std() for metric in left_out}

    def _bootstrap_limits(self) -> Scores:
        """Hesterberg's expanded percentiles: the plain 2.5th and 97.5th are too close for tens of groups."""
        tail = ndtr(-self.critical_value(ALPHA))
        return {metric: np.quantile(values, [tail, 1 - tail]) for metric, values in self.resampled.items()}

    def critical_value(self, alpha: float) -> float:
        """How many bootstrap standard deviations a two-sided test at level `alpha` needs."""
        count = self.effective_groups
        return float(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 1 - alpha / 2))


def tied_with_best(methods: Mapping[str, Uncertainty], metric: str) -> set[str] | None:
    """The best method and those not shown to be worse, or None if the groups are too few to say.

    The best is picked after seeing the scores, so the 5% error rate is shared among all pairs of methods.
    """
    best = max(methods.values(), key=lambda method: method.scorer.merit(metric))
    if best.has_few_groups:
        return None
    pairs = max(1, len(methods) * (len(methods) - 1) // 2)
    critical = best.critical_value(ALPHA / pairs)
    return {
        name
        for name, method in methods.items()
        if best.scorer.merit(metric) - method.scorer.merit(metric)
        <= critical * np.std(best.resampled[metric] - method.resampled[metric])
    }


def _bootstrap_weights(groups: int) -> Iterator[FloatArray]:
    random = np.random.default_rng(0)
    batch = max(1, _WEIGHTS_PER_BATCH // groups)
    for start in range(0, RESAMPLES, batch):
        count = min(batch, RESAMPLES - start)
        drawn = random.integers(groups, size=(count, groups)) + groups * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * groups).reshape(count, groups).astype(float)
