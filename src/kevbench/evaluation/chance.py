"""Whether a method does better than its own predictions do on the wrong groups."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from kevbench.evaluation.comparisons import never_zero
from kevbench.evaluation.intervals import Uncertainty
from kevbench.evaluation.variance import ALPHA, Resampled, group_variance

logger = logging.getLogger(__name__)

_MOST_SHUFFLES = 6
_SHUFFLED_ROWS = 300_000
# Each group's labels train the models that predict the others, so two groups alike by luck count twice.
_CROSS_VALIDATION_FACTOR = 2


@dataclass(frozen=True)
class ChanceTest:
    """One method's test against chance."""

    level: float
    """What the same predictions score when they are shuffled."""
    p_value: float
    """One-sided."""

    @property
    def beats_chance(self) -> bool:
        """Whether the p-value is below 0.05."""
        return self.p_value < ALPHA


def chance_test(method: Uncertainty, metric: str) -> ChanceTest | None:
    """Test whether a method's predictions say anything about the truth.

    Parameters
    ----------
    method : Uncertainty
        The method. No other method enters the test, and the result is the same on every run.
    metric : str
        The metric to judge by.

    Returns
    -------
    ChanceTest or None
        None if there is only one group, or if the shuffled predictions cannot be scored.
    """
    return chance_tests(method, [metric])[metric]


def chance_tests(method: Uncertainty, metrics: Sequence[str]) -> dict[str, ChanceTest | None]:
    """The `chance_test` of each of several metrics, from one set of shuffles."""
    scores = {metric: method.resampled(metric) for metric in metrics}
    if method.groups < 2:
        return dict.fromkeys(metrics)
    random = np.random.RandomState(0)
    shuffles = min(_SHUFFLED_ROWS // len(method.scorer.truth), _MOST_SHUFFLES)
    scorers = method.scorers * max(shuffles // len(method.scorers), 1)
    tables = (scorer.shuffled_predictions(random) for scorer in scorers)
    try:
        shuffled = Uncertainty([type(method.scorer)(table, method.scorer.truth) for table in tables])
        levels = {metric: shuffled.resampled(metric) for metric in metrics}
    except Exception as error:
        # A user's scorer may refuse such predictions in any way.
        logger.warning("No test against chance, since shuffled predictions cannot be scored: %r", error)
        return dict.fromkeys(metrics)
    factor = 1 if "cluster" in method.scorer.predictions else _CROSS_VALIDATION_FACTOR
    return {
        metric: _test(scores[metric], levels[metric], method.scorer.is_loss(metric), factor)
        for metric in metrics
    }


def _test(score: Resampled, chance: Resampled, is_loss: bool, variance_factor: float) -> ChanceTest | None:
    lead = chance.value - score.value if is_loss else score.value - chance.value
    if not np.isfinite(lead):
        return None
    # Under chance no seed knows anything, so the seeds may be taken as they are.
    variance = never_zero(group_variance(score, chance), score, chance)
    statistic = lead / np.sqrt(variance_factor * variance.value)
    return ChanceTest(chance.value, float(stdtr(variance.freedom, -statistic)))
