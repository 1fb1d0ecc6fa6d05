"""The variance of a score or a difference, from both the groups and the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from kevbench.signal.arrays import FloatArray

ALPHA = 0.05
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Variance:
    """An estimated variance and its degrees of freedom."""

    value: float
    freedom: float

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.value))

    @property
    def margin(self) -> float:
        """Half the width of the 95% t interval."""
        return float(stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error


def independent_sum(parts: Sequence[Variance]) -> Variance:
    """The variance of a sum of independent terms, with the Welch-Satterthwaite degrees of freedom."""
    total = sum(part.value for part in parts)
    if not total:
        return Variance(0.0, np.inf)
    return Variance(total, 1 / sum((part.value / total) ** 2 / part.freedom for part in parts))


@dataclass(frozen=True)
class Resampled:
    """One metric of one method, for each seed on all groups and on each resample of them."""

    by_seed: FloatArray
    replicates: FloatArray
    """A row for each seed and a column for each resample, NaN where the metric is not defined."""
    effective_groups: float
    inflation: float
    """What turns the variance among the resamples into that of the score."""

    @cached_property
    def value(self) -> float:
        """The mean over the seeds."""
        return float(self.by_seed.mean())

    @cached_property
    def mean_replicates(self) -> FloatArray:
        """The mean over the seeds on each resample."""
        return np.asarray(self.replicates.mean(axis=0))

    @cached_property
    def seed_variance(self) -> Variance:
        """The variance of the mean over seeds, for these very groups. It is zero for one seed."""
        seeds = len(self.by_seed)
        if seeds < 2:
            return Variance(0.0, np.inf)
        return Variance(_variance(self.by_seed, self.value) / (seeds - 1), seeds - 1)

    @cached_property
    def shared_variance(self) -> float:
        """The part of `seed_variance` that differs from group to group, and so is in the resamples too."""
        seeds = len(self.by_seed)
        if seeds < 2:
            return 0.0
        residuals = self.replicates - self.mean_replicates
        return self.inflation * sum(_variance(row, self.value) for row in residuals) / (seeds * (seeds - 1))


def group_variance(first: Resampled, second: Resampled | None = None) -> Variance:
    """The variance of a score, or of its difference from a second, with other groups and the same seeds."""
    terms = [first] if second is None else [first, second]
    replicates = first.mean_replicates if second is None else first.mean_replicates - second.mean_replicates
    spread = _variance(replicates, max(abs(term.value) for term in terms))
    groups = min(term.effective_groups for term in terms)
    return Variance(max(term.inflation for term in terms) * spread, max(groups - 1, 1))


def total_variance(first: Resampled, second: Resampled | None = None) -> Variance:
    """The variance of a score, or of its difference from a second, with other groups and other seeds.

    This is the model of Obuchowski and Rockette (1995), with seeds for readers and groups for cases.
    """
    terms = [first] if second is None else [first, second]
    groups = group_variance(first, second)
    seeds = independent_sum([term.seed_variance for term in terms])
    if not seeds.value:
        return groups
    groups_alone = max(groups.value - sum(term.shared_variance for term in terms), 0)
    value = groups_alone + seeds.value
    # Satterthwaite's squared weights trust two seeds that happen to agree, and then cover only 87%.
    freedom = value / (groups_alone / groups.freedom + seeds.value / seeds.freedom)
    # Seeds that agree by luck must not make the interval narrower than that of the groups.
    least = (groups.margin / Variance(1, freedom).margin) ** 2
    return Variance(max(value, least), freedom)


def group_noise(methods: Sequence[Resampled], normal: FloatArray) -> FloatArray:
    """Turns standard normal draws, a column for each method, into errors with the groups' covariance."""
    replicates = np.ma.masked_invalid([method.mean_replicates for method in methods])
    deviations = (replicates - replicates.mean(axis=1, keepdims=True)).filled(0)
    deviations *= np.sqrt([[method.inflation / deviations.shape[1]] for method in methods])
    # The symmetric root is unique, so the draws do not depend on the machine's linear algebra.
    vectors, scales, _ = np.linalg.svd(deviations, full_matrices=False)
    return np.asarray(normal @ (vectors * scales) @ vectors.T)


def _variance(values: FloatArray, size: float) -> float:
    """Of the values that are defined. What is only the rounding of numbers of this size counts as zero."""
    defined = values[np.isfinite(values)]
    variance = float(defined.var()) if len(defined) else 0.0
    return variance if variance > (_ROUNDING * size) ** 2 else 0.0
