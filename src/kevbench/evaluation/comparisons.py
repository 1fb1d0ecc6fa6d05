"""Paired comparisons of two methods, on one task and across several."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from kevbench.evaluation.intervals import Estimate, Uncertainty, require_same_groups
from kevbench.evaluation.variance import Resampled, Variance, independent_sum, total_variance

_POWER = 0.8


@dataclass(frozen=True)
class TaskResults:
    """The methods of one task, the metric to judge them by, and the task's family.

    Tasks of one family share their objects, and together count as much as one task.
    """

    methods: Mapping[str, Uncertainty]
    metric: str
    family: str


@dataclass(frozen=True)
class Comparison:
    """The first method's score less the second's. With only one group there is no interval or p-value."""

    value: float
    variance: Variance | None
    is_loss: bool = False
    span: float = np.inf
    """The width of the metric's range, which no difference can exceed."""

    @property
    def difference(self) -> Estimate:
        """The first less the second, in the metric's own sign, with its 95% interval."""
        return self._estimate(self.value)

    @property
    def lead(self) -> Estimate:
        """The difference, signed so that it is positive if the first method is the better."""
        return self._estimate(-self.value if self.is_loss else self.value)

    @property
    def p_value(self) -> float | None:
        """Two-sided. It is below 0.05 exactly when the interval excludes zero."""
        if self.variance is None:
            return None
        return float(2 * stdtr(self.variance.freedom, -abs(self.value) / self.variance.error))

    @property
    def first_wins(self) -> bool:
        """Whether the first method is the better and the interval excludes zero."""
        return (self.lead.low or 0) > 0

    @property
    def second_wins(self) -> bool:
        """Whether the second method is the better and the interval excludes zero."""
        return (self.lead.high or 0) < 0

    @property
    def detectable(self) -> float | None:
        """The true difference that this comparison would find four times in five."""
        if self.variance is None:
            return None
        return self.variance.margin + float(stdtrit(self.variance.freedom, _POWER)) * self.variance.error

    def _estimate(self, value: float) -> Estimate:
        if self.variance is None:
            return Estimate(value)
        margin = self.variance.margin
        return Estimate(value, max(value - margin, -self.span), min(value + margin, self.span))


def compare(first: Uncertainty, second: Uncertainty, metric: str) -> Comparison:
    """Compare two methods on the same groups of one task, allowing for the seeds of each.

    Parameters
    ----------
    first, second : Uncertainty
        The methods. Their numbers of seeds may differ.
    metric : str
        Any metric that both have.

    Returns
    -------
    Comparison
        With `difference`, `lead`, `p_value`, `first_wins`, `second_wins` and `detectable`.
    """
    require_same_groups([first.scorer, second.scorer])
    scores = (first.resampled(metric), second.resampled(metric))
    value = scores[0].value - scores[1].value
    is_loss = first.scorer.is_loss(metric)
    if first.groups < 2 or not np.isfinite(value):
        return Comparison(value, None, is_loss)
    variance = never_zero(total_variance(*scores), *scores)
    # A few samples that differ say less than the t test thinks, so one more is added (Agresti and Min 2005).
    span = _span((first, second), metric)
    one_sample = span / first.scorer.sample_count if np.isfinite(span) else 0
    return Comparison(value, Variance(variance.value + one_sample**2, variance.freedom), is_loss, span)


def compare_across(tasks: Sequence[TaskResults], first: str, second: str) -> Comparison:
    """The mean lead of one method over another on these very tasks, each family counting once.

    Parameters
    ----------
    tasks : sequence of TaskResults
        At least one. Each must hold both methods.
    first, second : str
        The names of the methods.

    Returns
    -------
    Comparison
        Positive if the first is the better. A metric with a finite range counts as a share of that range,
        and any other as a share of the two methods' mean size, so that no task's units outweigh the rest.
    """
    families = defaultdict(list)
    for task in tasks:
        families[task.family].append(task)
    lead = 0.0
    parts = []
    for family in families.values():
        variances = []
        for task in family:
            pair = (task.methods[first], task.methods[second])
            comparison = compare(*pair, task.metric)
            weight = 1 / (len(families) * len(family) * _scale(pair, task.metric))
            lead += weight * comparison.lead.value
            if comparison.variance is not None:
                variances.append(Variance(weight**2 * comparison.variance.value, comparison.variance.freedom))
        if len(variances) == len(family):
            # Tasks with the same objects may err together, so their standard errors add.
            error = sum(variance.error for variance in variances)
            freedom = error / sum(variance.error / variance.freedom for variance in variances)
            parts.append(Variance(error**2, freedom))
    return Comparison(lead, independent_sum(parts) if len(parts) == len(families) else None)


def never_zero(variance: Variance, first: Resampled, second: Resampled) -> Variance:
    """`variance` or, if every group gave the same difference, what one other group could change."""
    if variance.value:
        return variance
    size = max(abs(first.value), abs(second.value), 1)
    difference = abs(first.value - second.value)
    step = difference if not np.isclose(first.value, second.value, rtol=1e-9, atol=0) else size
    return Variance((step / min(first.effective_groups, second.effective_groups)) ** 2, variance.freedom)


def _span(pair: Sequence[Uncertainty], metric: str) -> float:
    return max(most - least for least, most in (method.range_of(metric) for method in pair))


def _scale(pair: Sequence[Uncertainty], metric: str) -> float:
    span = _span(pair, metric)
    size = np.mean([abs(method.overall[metric]) for method in pair])
    return float(span if np.isfinite(span) else size or 1)
